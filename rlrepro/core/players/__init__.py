"""Ways to play whole episodes with fixed weights."""
