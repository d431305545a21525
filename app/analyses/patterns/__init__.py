"""Sequential patterns: course paths across terms, and click paths in logs."""
