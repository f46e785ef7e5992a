"""The evaluator that plays many policies at once on a device."""
