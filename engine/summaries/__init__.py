"""Integer sums over the table of attempts, which each batch updates from its students' attempts before and after."""
