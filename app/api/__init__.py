"""The Python functions that mine from scratch, and how their keywords and inputs are sorted out."""
