"""Searches over a config's settings."""
