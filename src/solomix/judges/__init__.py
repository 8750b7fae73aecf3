"""Judges: two descriptions in, the chances of far, same and close out."""
