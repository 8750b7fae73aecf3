"""Score separations and votes, with intervals."""
