"""Expressions: what a user's own code computes for one row, as a graph of elementwise operations."""
