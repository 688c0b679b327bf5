"""A key-value store. Usage: store.py master|worker

Keys fall into regions. The master gives each region to one of the workers that report to it, and sends
clients there. Workers keep their regions in a shared folder, so another can take over at once.
"""

import hashlib
import json
import os
import signal
import sys
import tempfile
import threading
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

REGIONS = 16
HEARTBEAT_SECONDS = 0.5
EXPIRY_SECONDS = 3
HOST, PORT = os.environ["CLEW_HOST"], int(os.environ["CLEW_PORT_HTTP"])


def digest(text):
    return hashlib.sha256(text.encode()).hexdigest()


def region_of(key):
    return int(digest(key), 16) % REGIONS


class Handler(BaseHTTPRequestHandler):
    timeout = 5

    def do_GET(self):
        self.route(self.rfile.read(int(self.headers.get("Content-Length", 0))))

    do_PUT = do_DELETE = do_GET

    def reply(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_request(self, code="-", size="-"):
        pass


class Master(Handler):
    heard = {}  # When each worker last reported, by its address.

    def route(self, body):
        workers = sorted(worker for worker, at in list(self.heard.items()) if time.monotonic() - at < EXPIRY_SECONDS)
        if self.path == "/workers":
            if self.command == "PUT":
                self.heard[body.decode()] = time.monotonic()
            elif self.command == "DELETE":
                self.heard.pop(body.decode(), None)
            self.reply(200, json.dumps(workers).encode())
        elif not self.path.startswith("/keys/"):
            self.reply(200 if self.path == "/ready" else 404)
        elif not workers:
            self.reply(503, b"no worker has reported\n")
        else:  # The highest draw wins, so a worker that comes or goes moves only its own regions.
            owner = max(workers, key=lambda worker: digest(f"{worker} {region_of(self.path)}"))
            self.reply(307, Location=f"http://{owner}{self.path}")


class Worker(Handler):
    registered = False

    def route(self, body):
        if self.path == "/ready":
            return self.reply(200 if self.registered else 503)
        file = Path(os.environ["STORE_DIR"], f"region-{region_of(self.path)}", digest(self.path))
        if self.command == "PUT":
            file.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=file.parent, delete=False) as draft:
                draft.write(body)
            os.replace(draft.name, file)
        elif self.command == "DELETE":
            file.unlink(missing_ok=True)
        try:
            self.reply(200, file.read_bytes() if self.command == "GET" else b"")
        except FileNotFoundError:
            self.reply(404)


def tell_master(method):
    """Reads the master's address each time: clew rewrites the file when the master has moved."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        master = Path(os.environ["CLEW_ENDPOINTS"], "master.http").read_text().split()[0]
        direct.open(urllib.request.Request(f"http://{master}/workers", f"{HOST}:{PORT}".encode(), method=method), timeout=2).close()
        Worker.registered = True
    except (OSError, IndexError):
        pass  # There is no master just now. The worker goes on serving its regions.


def main(role):
    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: threading.Thread(target=stopping.set).start())
    with ThreadingHTTPServer((HOST, PORT), {"master": Master, "worker": Worker}[role]) as server:
        server.daemon_threads = False
        threading.Thread(target=server.serve_forever).start()
        while not stopping.is_set():
            if role == "worker":
                tell_master("PUT")
            stopping.wait(HEARTBEAT_SECONDS)
        if role == "worker":
            tell_master("DELETE")
        server.shutdown()


main(sys.argv[1])
