"""Gradient-based agents: one algorithm, one file."""
