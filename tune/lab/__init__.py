"""New designs from a lab's own table, where there is no oracle."""
