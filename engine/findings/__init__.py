"""The `findings` view: what raises the risk in a course, beyond its takers' general standing."""
