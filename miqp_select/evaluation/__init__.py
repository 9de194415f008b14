"""Many searches as one job: cross-validation, comparison, inference and stability."""
