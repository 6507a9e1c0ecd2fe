"""The spaces that a search can run on: the user's estimator, or built-in pipelines."""
