"""Valkey, which keeps what is quick and may be lost, and the database, which keeps what lasts."""
