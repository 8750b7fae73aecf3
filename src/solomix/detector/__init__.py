"""The single-source detector: load it and score audio."""
