"""The choice of a replica, as pure functions."""
