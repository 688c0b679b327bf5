"""A web server that says which instance it is. Usage: server.py HOST PORT"""

import os
import signal
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PAGE = "{GREETING} from {CLEW_INSTANCE}, version {CLEW_SERVICE_VERSION}\n".format_map(os.environ)


class Handler(BaseHTTPRequestHandler):
    timeout = 5  # An idle client must not hold up the stop.

    def do_GET(self):
        body = {"/": PAGE, "/healthz": "ok\n"}.get(self.path)
        if body is None:
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Type", "text/plain; charset=utf-8")
        self.send_header("Content-Length", str(len(body.encode())))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_request(self, code="-", size="-"):
        if self.path != "/healthz":
            super().log_request(code, size)


class Server(ThreadingHTTPServer):
    daemon_threads = False  # Closing then waits for the requests that are under way.
    request_queue_size = 128


with Server((sys.argv[1], int(sys.argv[2])), Handler) as server:
    signal.signal(signal.SIGTERM, lambda *_: threading.Thread(target=server.shutdown).start())
    server.serve_forever(poll_interval=0.1)
