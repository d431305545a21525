"""Advice and risks for single students. Only this package's results can hold a student's id."""
