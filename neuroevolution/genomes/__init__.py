"""Weights as seeds into a table of noise."""
