"""What is judged: our run folders, other programs' logs, and saved baselines."""
