"""Reads scikit-learn's own tree models."""
