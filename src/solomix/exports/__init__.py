"""One writer for each outside format."""
