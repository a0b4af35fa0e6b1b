"""As much of the Hugging Face hub as its client uses, on loopback. Every name gives one model."""

import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

COMMIT = "c0ffee" + "0" * 34


class Hub(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.files = {}  # path: content
        self.requests = []
        self.fault = lambda method, path: None  # a status, or 0 to hang up

    @property
    def endpoint(self):
        return f"http://127.0.0.1:{self.server_port}"


@contextmanager
def serving():
    with Hub() as hub:
        threading.Thread(target=hub.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield hub
        finally:
            hub.shutdown()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def _serve(self):
        self.server.requests.append(self.path)
        status = self.server.fault(self.command, self.path)
        if status is not None:
            return self._reply(status, b"") if status else None
        if "/tree/" in self.path:
            listing = [
                {"type": "file", "path": path, "size": len(content), "oid": _digest(content)}
                for path, content in self.server.files.items()
            ]
            return self._reply(200, json.dumps(listing).encode())
        _, _, path = self.path.partition("/resolve/")[2].partition("/")
        content = self.server.files.get(path)
        return self._reply(404, b"") if content is None else self._reply(200, content)

    do_GET = do_HEAD = _serve

    def _reply(self, status, content):
        self.send_response(status)
        self.send_header("Content-Length", len(content))
        self.send_header("ETag", f'"{_digest(content)}"')
        self.send_header("X-Repo-Commit", COMMIT)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)


def _digest(content):
    return hashlib.sha1(content).hexdigest()
