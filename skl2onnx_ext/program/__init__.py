"""The description of a model: what `describe` gives, and what `lower` and `compare` read."""
