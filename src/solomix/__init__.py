"""Turn real recordings into clean, realistic training data for sound separation."""
