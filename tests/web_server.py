"""A web server on this machine that sends ranges of bytes, counts them, and can be made to fail."""

import http.server
import re
import threading
import time
from contextlib import contextmanager


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_HEAD(self):
        self.answer(with_body=False)

    def do_GET(self):
        self.answer(with_body=True)

    def answer(self, with_body):
        server, path = self.server, self.server.folder / self.path.lstrip("/")
        with server.lock:
            server.requests.append(self.path)
            fault = server.fault(len(server.requests), self.path)
        time.sleep(server.latency)
        if isinstance(fault, int) or not path.is_file():
            self.send_error(fault if isinstance(fault, int) else 404)
            return
        size, asked = path.stat().st_size, re.findall(r"\d+", self.headers.get("Range", ""))
        is_part = asked and server.sends_ranges
        start, stop = (int(asked[0]), min(int(asked[1]) + 1, size)) if is_part else (0, size)
        self.send_response(206 if is_part else 200)
        self.send_header("Content-Length", str(stop - start))
        self.end_headers()
        if with_body:
            self.close_connection = fault == "cut"
            with path.open("rb") as file:
                file.seek(start)
                body = file.read((stop - start) // (1 + self.close_connection))
            with server.lock:
                server.sent += len(body)
                server.fetched |= {server.url + self.path} if asked else set()
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass


class Server(http.server.ThreadingHTTPServer):
    """`fault` gets a request's number and path, and returns None, a status or "cut"."""

    request_queue_size, sends_ranges, latency, sent = 200, True, 0, 0

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder, self.requests, self.lock = folder, [], threading.Lock()
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.fetched = set()
        self.fault = lambda number, path: None

    def handle_error(self, request, address):
        """A client may hang up at any time."""


@contextmanager
def serving(folder):
    with Server(folder) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
