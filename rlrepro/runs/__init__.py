"""Configs, the runner and the run folder."""
