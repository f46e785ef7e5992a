"""Processes, clusters and TensorFlow itself."""
