"""Scripts that time or score a feature beside its peer."""
