"""Rows with which to try a model: values worth trying, real frames of them, and which of them Python accepts."""
