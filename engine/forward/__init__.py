"""The itemsets of views that look forward: each target's cases, their search, and when it must be made again."""
