"""What the caller asked for: the estimators, the options, the inputs and the opsets."""
