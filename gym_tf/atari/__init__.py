"""Atari games, native and portable."""
