"""Valkey, and the stored responses that are kept in it."""
