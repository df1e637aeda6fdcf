"""What `external` and `predictors` share: outside variables, and regressions in which the class is not known."""
