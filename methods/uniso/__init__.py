"""UniSO: one regressor over the strings of many tasks, and a search inside it for each."""
