"""An adapter for each outside model."""
