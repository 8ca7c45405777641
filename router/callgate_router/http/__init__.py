"""The HTTP server side: routes, keys and responses."""
