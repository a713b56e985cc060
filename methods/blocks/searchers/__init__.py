"""Searches for the designs that a model rates highest, using its ratings alone."""
