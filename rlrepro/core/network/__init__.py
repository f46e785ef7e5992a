"""A network as data, its inputs and actions, and its forward passes."""
