"""Converters for the user's own functions, transformers and wrappers."""
