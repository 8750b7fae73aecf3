"""Score separations, with intervals."""
