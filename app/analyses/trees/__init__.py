"""Decision trees for one outcome."""
