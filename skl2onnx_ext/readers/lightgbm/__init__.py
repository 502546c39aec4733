"""The reader of LightGBM's tree models."""
