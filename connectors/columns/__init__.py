"""Stage 2: which column of a table plays which role."""
