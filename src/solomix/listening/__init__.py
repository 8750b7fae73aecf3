"""Blind listening tests: items, the voting page and results."""
