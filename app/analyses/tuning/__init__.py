"""Membership functions for the fuzzy view, learnt from the records."""
