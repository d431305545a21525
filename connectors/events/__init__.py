"""Stage 4: rows of clean values become events."""
