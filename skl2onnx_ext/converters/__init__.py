"""What each kind of estimator does with its table, in terms of the layers below."""
