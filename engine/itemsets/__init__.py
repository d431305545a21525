"""Large itemsets: the miner, and the parts of Pre-FUFP that keep them exact as baskets change."""
