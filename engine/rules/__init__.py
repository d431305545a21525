"""Rules: which splits of the large itemsets hold, and which of them a batch has changed."""
