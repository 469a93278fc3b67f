"""An HTTP proxy on loopback that notes where it is asked to go, and goes nowhere."""

import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Refusal(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        self.server.targets.append(self.path)
        self.send_error(502)

    do_GET = do_CONNECT

    def log_message(self, *_):
        pass


class RefusingProxy(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Refusal)
        self.targets = []
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def put_in_environment(self, monkeypatch, variable="https_proxy"):
        """As the only proxy, with no exceptions."""
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv(variable, f"http://127.0.0.1:{self.server_port}")
