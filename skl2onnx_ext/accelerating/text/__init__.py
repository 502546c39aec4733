"""Fuses the nodes that compute features from text into calls of one native operator; see docs/native-text.md."""
