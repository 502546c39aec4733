"""The output `contributions`: SHAP values of the margin, by input column."""
