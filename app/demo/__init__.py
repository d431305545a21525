"""A synthetic campus."""
