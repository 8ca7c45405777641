"""What each worker of a private cluster does first: mostly what Serve has no setting for."""

from callgate_deployments.serve import ray_internals
from callgate_deployments.serve.garbage import raise_collection_threshold

_HAPROXY_EDITS = {
    # Its ports for metrics and statistics.
    "bind :": "bind 127.0.0.1:",
    "bind *:": "bind 127.0.0.1:",
    # Once it has spliced a body, HAProxy 2.8 no longer notices that the client has left.
    "option splice-request": "",
    # A connection that never sends its headers has no key, so no tenant's limit would end it.
    "option abortonclose": "option abortonclose\n    timeout http-request 30s",
    # Routers serve every path, so a request finds no route only while HAProxy starts. SDKs retry a
    # 503, but not a 404.
    "http-request return status 404 content-type text/plain lf-string": (
        'http-request return status 503 content-type text/plain string "Callgate is starting." '
        "hdr retry-after 1 #"
    ),
}


def set_up_worker() -> None:
    """The hook that Ray runs in each worker process."""
    raise_collection_threshold()
    adjust_serve()


def adjust_serve() -> None:
    """Keep Serve's ports on loopback, and edit HAProxy's template. Raise if Serve has changed.

    Above all, a replica's gRPC port unpickles what it is sent, so it must not be public.
    """
    ray_internals.bind_replica_grpc_to_loopback()
    ray_internals.bind_haproxy_metrics_to_loopback()
    for old, new in _HAPROXY_EDITS.items():
        ray_internals.edit_haproxy_template(old, new)
