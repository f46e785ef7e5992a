"""The environments that we define."""
