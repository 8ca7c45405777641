"""The keys under `router`."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from callgate_router.config.files import AbsolutePath
from callgate_router.config.replicas import ReplicaCount, Replicas
from callgate_router.config.section import Name, Names, Section, one_or_many

_ORIGIN = re.compile(r"\*|null|[a-z][a-z0-9+.-]*://[^*/\s]+")


def _normalize_origin(text: str) -> str:
    """Return an origin as browsers send it: in lower case, and with no slash at the end."""
    origin = text.strip().rstrip("/").lower()
    if not _ORIGIN.fullmatch(origin):
        raise ValueError(
            f"{text!r} is not an origin: "
            "give '*', or a scheme and a whole host, as in https://a.example"
        )
    return origin


_Origin = Annotated[str, AfterValidator(_normalize_origin)]


class Listen(Section):
    """The address on which routers take requests themselves, without Serve's proxy."""

    host: str = "0.0.0.0"
    port: int = Field(default=8000, ge=1, le=65535)
    # How long a router that has been told to stop still takes new requests.
    linger_s: int = Field(default=0, ge=0)


class Tls(Section):
    """The settings for HTTPS, which are those of vLLM's --ssl-* flags.

    They hold paths, and routers read the files themselves, so that a certificate can be renewed.
    """

    certfile: AbsolutePath
    keyfile: AbsolutePath | None = None  # None means that the key is in `certfile`.
    ca_certs: AbsolutePath | None = None
    # A client's certificate is not asked for (0), is optional (1), or is required (2).
    cert_reqs: Literal[0, 1, 2] = 0
    ciphers: str | None = None

    @model_validator(mode="after")
    def _check_client_certificates_have_an_authority(self) -> Self:
        if self.cert_reqs and not self.ca_certs:
            raise ValueError(
                "cert_reqs needs ca_certs, the authority that signs clients' certificates"
            )
        return self


class Cors(Section):
    """Which web pages may call the API from a browser. By default, none may."""

    allowed_origins: Annotated[tuple[_Origin, ...], one_or_many(Name)] = ()
    allowed_methods: Names = ("*",)
    allowed_headers: Names = ("*",)
    allow_credentials: bool = False


class RouterConfig(Section):
    """The routers: how clients reach them, how many there are, and where they run."""

    listen: Listen | None = None  # With None, they are behind Serve's proxy.
    tls: Tls | None = None
    cors: Cors = Cors()
    node_resource: str | None = None  # A Ray resource that a router's node must have.
    replicas: ReplicaCount = Replicas()
    cpus: float = Field(default=0.5, gt=0)
    max_requests_per_tenant: int = Field(default=1024, ge=1)  # Open at once, on each router.
    body_cache_mb: float = Field(default=128, ge=0)

    @model_validator(mode="after")
    def _check_a_router_always_runs(self) -> Self:
        if self.replicas.min < 1:
            raise ValueError("at least one router must run")
        return self
