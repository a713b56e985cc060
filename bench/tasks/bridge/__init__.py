"""The tasks of the `design-bench` package, run by an old Python environment in which that package still works."""
