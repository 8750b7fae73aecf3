"""Versioned tables, atomic writes, locks and the cache folder."""
