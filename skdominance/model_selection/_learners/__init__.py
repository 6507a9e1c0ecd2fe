"""The learners of the built-in spaces. Each module is one family of pipelines."""
