"""SQL databases: the rows of a query in, and flat tables out. They need the `sql` extra."""
