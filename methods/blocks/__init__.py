"""Building blocks that methods share. Plugins may use them too; import those that need torch inside a function."""
