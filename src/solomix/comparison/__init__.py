"""Train separators on several kinds of data, and compare their scores."""
