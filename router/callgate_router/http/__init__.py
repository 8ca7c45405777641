"""The router's HTTP side: the server, the routes, the check of API keys, and the responses."""
