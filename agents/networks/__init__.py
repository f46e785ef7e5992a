"""The agents' networks and action distributions."""
