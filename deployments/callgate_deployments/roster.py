"""Who in this process wants to know the replicas that Serve has running for a deployment."""

from collections.abc import Callable

followers: dict[tuple[str, str], Callable[[set[str]], object]] = {}  # By application and deployment.


def announce(application: str, deployment: str, replicas: set[str]) -> None:
    if follower := followers.get((application, deployment)):
        follower(replicas)
