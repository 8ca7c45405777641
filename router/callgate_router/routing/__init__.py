"""The choice of a route's target and of a replica, and the hashes behind it. It does no I/O."""
