"""The reader of XGBoost's tree models."""
