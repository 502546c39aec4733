"""The outputs that explain a score: its SHAP values, and the largest of them by name."""
