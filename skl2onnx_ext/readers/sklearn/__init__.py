"""The reader of scikit-learn's tree models."""
