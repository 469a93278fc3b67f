"""Calling a daemon as any HTTP client would."""

import base64
import io
import ssl
from contextlib import contextmanager
from http.client import HTTPConnection, HTTPSConnection

import requests
from PIL import Image

JSON = {"content-type": "application/json"}


class Api(requests.Session):
    """A path with no slash before it is the model's."""

    def __init__(self, daemon, model="default", token=None, tls=None):
        super().__init__()
        self.trust_env = False
        self.url, self.model = daemon.http_url, model
        if token:
            self.headers["authorization"] = f"Bearer {token}"
        if tls:
            self.verify = str(tls.ca)
            self.cert = tls.certificate and (str(tls.certificate), str(tls.key))

    def request(self, method, path, **options):
        if not path.startswith("/"):
            path = f"/v1/models/{self.model}/{path}".removesuffix("/")
        return super().request(method, self.url + path, **options)

    def send_json(self, path, key=None, **fields):
        return self.post(path, json=fields, headers={"idempotency-key": key})

    def call(self, path, key=None, **fields):
        return ok(self.send_json(path, key, **fields))

    def read(self, path="", **query):
        return ok(self.get(path, params=query))


def ok(response):
    assert response.status_code == 200, response.text
    return response.json()


def refusal(response):
    """The status, the code and the cause, in one line to match against."""
    return "{} {code}: {error}".format(response.status_code, **response.json())


@contextmanager
def begun(daemon, verb, path, size, headers=JSON, tls=None):
    """A connection that has sent a request's headers, and none of its body."""
    if tls:
        context = ssl.create_default_context(cafile=tls.ca)
        context.load_cert_chain(tls.certificate, tls.key)
        connection = HTTPSConnection(daemon.http_address, context=context)
    else:
        connection = HTTPConnection(daemon.http_address)
    connection.putrequest(verb, path)
    for header in {**headers, "content-length": size}.items():
        connection.putheader(*header)
    connection.endheaders()
    try:
        yield connection
    finally:
        connection.close()


def picture(colour, size=(48, 32), kind="PNG", **options):
    Image.new("RGB", size, colour).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def photo(file):
    return {"$photo": base64.b64encode(file).decode()}
