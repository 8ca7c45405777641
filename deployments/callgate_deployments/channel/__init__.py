"""The path between routers and engines, beside Serve: generations go one way, and a message for each step the other."""
