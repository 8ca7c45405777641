"""The router without HTTP: it finds a tenant's model and starts the reply."""
