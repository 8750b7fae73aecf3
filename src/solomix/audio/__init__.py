"""Decode, resample, measure, filter and synthesise sound."""
