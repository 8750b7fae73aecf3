"""Sounds in space: channel layouts, a simulated room, and the way from a source to each channel."""
