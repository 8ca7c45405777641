"""The replicas' Prometheus metrics, and the ports that serve them."""
