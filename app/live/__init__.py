"""A state as it changes: `Engine` and replays write it, and subscriptions follow it."""
