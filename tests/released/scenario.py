"""This module plays a release's server/scenario.yaml on a router in this process."""

from contextlib import contextmanager

from tests.released.releases import read_yaml
from tests.support.engines import Watched
from tests.support.samples import user, write_script
from tests.support.servers import router
from tests.support.tenants import access, records


class Scenario:
    """A scenario is a router's configuration and the requests for it. It writes in `folder`."""

    def __init__(self, release, folder):
        self._data = read_yaml(release / "server" / "scenario.yaml")
        entries = self._data["script"]
        script = {entry["match"]: entry["text"] * entry.get("times", 1) for entry in entries}
        self.model = self._data["model"] | {"replay": write_script(folder / "script", script)}
        self.usage_log = folder / "usage.jsonl"
        self.response_owner = self._data["continuation"]["tenant"]
        self._engine = Watched()

    @contextmanager
    def serve(self, store):
        keys = access(**self._data["tenants"])
        keys |= {"store": store.url, "usage_log": str(self.usage_log)}
        with router(self.model, make_engine=self._engine.around, **keys) as server:
            yield server

    def send_requests(self, server):
        """Send each request once the last has its usage record. Return the HTTP responses."""
        responses = []
        for number, request in enumerate(self._data["requests"], start=1):
            client = server.with_key(request["tenant"]).http
            headers = {"x-request-id": f"request-{number}"}
            responses.append(client.post(request["url"], json=request["body"], headers=headers))
            records(self.usage_log, number)
        return responses

    @contextmanager
    def open_stream(self, server):
        stream = self._data["open_stream"]
        with server.with_key(stream["tenant"]).stream(user(stream["content"])) as response:
            response.raise_for_status()
            yield

    def continue_from(self, server, response):
        """Answer the call in a stored response. Return the prompt that the engine then gets."""
        continuation = self._data["continuation"]
        [call] = [item for item in response["output"] if item["type"] == "function_call"]
        result = {
            "type": "function_call_output",
            "call_id": call["call_id"],
            "output": continuation["output"],
        }
        server.with_key(self.response_owner).sdk.responses.create(
            previous_response_id=response["id"], input=[result], tools=continuation["tools"]
        )
        return self._engine.prompt
