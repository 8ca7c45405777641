"""`callgate serve`: a private Ray cluster on this machine."""
