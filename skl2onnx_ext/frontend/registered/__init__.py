"""Converters for the transformers that were registered through the extension API."""
