"""Requests from browsers."""

import httpx

from tests.support.samples import user
from tests.support.servers import router

STREAMED = {"messages": user("#hello"), "stream": True}
PAGE = "https://app.example"


def origin_allowed_by_preflight(client, origin):
    headers = {
        "origin": origin,
        "access-control-request-method": "POST",
        "access-control-request-headers": "authorization",
    }
    response = httpx.options(f"{client.url}/v1/chat/completions", headers=headers)
    return response.headers.get("access-control-allow-origin")


def test_only_the_allowed_origins_may_call_from_a_browser(replayed, server):
    cors = {"allowed_origins": f"{PAGE}/"}
    with router(replayed, api_keys="k", router={"cors": cors}) as open_to_page:
        assert origin_allowed_by_preflight(open_to_page, PAGE) == PAGE
        assert origin_allowed_by_preflight(open_to_page, "https://other.example") is None
        for key, status in (("k", 200), ("wrong", 401)):
            http = open_to_page.with_key(key).http
            response = http.post("/v1/chat/completions", json=STREAMED, headers={"origin": PAGE})
            assert response.status_code == status
            assert response.headers["access-control-allow-origin"] == PAGE
            assert "x-should-retry" in response.headers["access-control-expose-headers"]
    assert origin_allowed_by_preflight(server, PAGE) is None
