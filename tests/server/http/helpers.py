"""Plain HTTP calls."""

import http.client
import json
import socket
from contextlib import closing
from typing import NamedTuple


class HttpResponse(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def status_and_reason(self):
        return self.status, self.json["reason"]


def create_connection(server):
    return http.client.HTTPConnection("127.0.0.1", server.http_port, timeout=60)


def read_response(connection):
    response = connection.getresponse()
    return HttpResponse(response.status, response.headers, response.read())


def send_request(server, path, body=None, headers=None, method=None):
    with closing(create_connection(server)) as connection:
        connection.request(method or ("GET" if body is None else "POST"), path, body, headers or {})
        return read_response(connection)


def open_partial_request(server, prefix):
    """Returns a socket on which `prefix` has been sent."""
    connection = socket.create_connection(("127.0.0.1", server.http_port), timeout=60)
    connection.sendall(prefix)
    return connection


def make_request_head(content_length, path="/v1/grade"):
    return (
        f"POST {path} HTTP/1.1\r\nHost: here\r\nContent-Length: {content_length}\r\n\r\n".encode()
    )
