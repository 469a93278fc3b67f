"""A stand-in for an OpenAI-compatible endpoint, which misbehaves as a message tells it to."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def chat_server(reply_to):
    """`reply_to` turns an item into a text, an HTTP status, bytes for a body, or None to stall.

    It yields the URL, and a list that gains each request's headers and body.
    """
    requests, closing = [], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            requests.append((self.headers, body))
            reply = reply_to(json.loads(body["messages"][-1]["content"]))
            if reply is None:
                closing.wait()
                return
            choices = [{"message": {"role": "assistant", "content": str(reply)}}]
            data = reply if isinstance(reply, bytes) else json.dumps({"choices": choices}).encode()
            with suppress(OSError):
                self.send_response(reply if isinstance(reply, int) else 200)
                self.send_header("content-type", "application/json")
                self.send_header("retry-after-ms", "1")
                self.end_headers()
                self.wfile.write(data)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1", requests
        finally:
            closing.set()
            server.shutdown()
