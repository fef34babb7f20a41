"""Plain HTTP to a server that a test has started."""

import http.client
import json
from typing import NamedTuple
from urllib.parse import urlsplit


class Reply(NamedTuple):
    status: int
    headers: dict
    text: str

    @property
    def json(self):
        return json.loads(self.text)


def serve(project, *command):
    return project.start(*command, stderr=None).stdout.readline().strip()


def ask(address, path, body=None, method=None, **headers):
    headers = {name.replace("_", "-"): it for name, it in headers.items()}
    if isinstance(body, dict):
        body, headers["Content-Type"] = json.dumps(body), "application/json"
    elif body is not None:
        headers["Content-Type"] = "application/x-www-form-urlencoded"
    connection = http.client.HTTPConnection(urlsplit(address).netloc, timeout=100)
    try:
        connection.request(method or ("GET" if body is None else "POST"), path, body, headers)
        reply = connection.getresponse()
        return Reply(reply.status, dict(reply.getheaders()), reply.read().decode())
    finally:
        connection.close()


def api_of(address):
    return lambda *given: ask(address, *given, Authorization=f"Bearer {address.partition('=')[2]}")
