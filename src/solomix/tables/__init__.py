"""Versioned tables and databases, and users' tables and configs."""
