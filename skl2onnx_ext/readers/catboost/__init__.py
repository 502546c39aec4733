"""The reader of CatBoost's tree models."""
