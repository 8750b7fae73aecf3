"""Make clean clips from class names."""
