"""`/openapi.json` and `/version`."""


def test_the_server_describes_itself(server):
    document = server.http.get("/openapi.json").json()
    assert document["info"]["version"] == server.http.get("/version").json()["version"]
    body = document["paths"]["/v1/chat/completions"]["post"]["requestBody"]
    name = body["content"]["application/json"]["schema"]["$ref"].rpartition("/")[2]
    assert "exact_history" in document["components"]["schemas"][name]["properties"]
    assert document["paths"]["/v1/models/{name}"]["get"]["parameters"][0]["name"] == "name"
