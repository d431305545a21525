"""One rule through time, and among groups of students. `rule_history` is the way in."""
