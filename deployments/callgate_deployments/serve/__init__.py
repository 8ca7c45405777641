"""The Ray Serve applications. Read `application` first.

Serve places, scales, checks and drains the replicas. `router_replica` and `engine_replica` are what
it runs. A router's `catalog_follower` has a `deployed_model` for each model, which has a
`remote_engine` for each of its versions.
"""
