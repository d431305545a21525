"""Analyses that start from the records each time. A batch never passes through them."""
