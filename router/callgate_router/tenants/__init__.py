"""Tenants and their keys, quotas and budgets.

A request's API key decides its models, limits, weight and cache.
"""
