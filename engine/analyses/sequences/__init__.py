"""Sequential patterns, for course paths and click paths alike."""
