"""Results as users hold, filter, read and save them."""
