"""Scenes: groups of events, described in Python or TOML. The ready ones are the TOML files here."""
