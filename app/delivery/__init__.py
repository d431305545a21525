"""Getting changes to people and their systems: the digest of findings, and batches as webhooks."""
