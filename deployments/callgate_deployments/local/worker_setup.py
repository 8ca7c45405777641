"""Changes to Serve for which it has no setting. Each raises if Serve's code no longer fits it."""

from callgate_deployments.serve import ray_internals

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


def adjust_serve() -> None:
    """The hook that Ray runs first in each worker process of a private cluster.

    It keeps Serve's internal ports on loopback. Above all, a replica's gRPC port unpickles what it
    is sent, so it must not be public.
    """
    ray_internals.bind_replica_grpc_to_loopback()
    ray_internals.bind_haproxy_metrics_to_loopback()
    for old, new in _HAPROXY_EDITS.items():
        ray_internals.edit_haproxy_template(old, new)
