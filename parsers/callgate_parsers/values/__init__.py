"""The values of arguments: their notations, and their types."""
