"""Tenants and their quotas. A request's API key decides its models, limits, weight and cache."""
