"""Train separators, and separate recordings with them."""
