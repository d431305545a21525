"""Rules through time."""
