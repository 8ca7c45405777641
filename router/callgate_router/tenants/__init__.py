"""The key decides everything about a tenant: its models, its quota, its weight and its cache."""
