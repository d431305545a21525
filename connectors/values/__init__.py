"""Stage 3: a raw cell becomes a clean value, or the reason why it cannot."""
