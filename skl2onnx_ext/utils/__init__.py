"""Small helpers for numpy, classes and versions."""
