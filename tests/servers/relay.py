"""A loopback relay to a real server, which can lose the answer to a COMMIT."""

import select
import socket
import socketserver
import threading
from contextlib import suppress


class Relay(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), _Line)
        self.target = target
        self.port = self.server_address[1]
        self.connections = 0
        self.answers_to_lose = 0
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class _Line(socketserver.BaseRequestHandler):
    def handle(self):
        relay, client = self.server, self.request
        relay.connections += 1
        family = socket.AF_UNIX if isinstance(relay.target, str) else socket.AF_INET
        with socket.socket(family) as database, suppress(ConnectionError):
            database.connect(relay.target)
            while True:
                sender = select.select([client, database], [], [])[0][0]
                data = sender.recv(1 << 16)
                if not data:
                    return
                (database if sender is client else client).sendall(data)
                if sender is client and relay.answers_to_lose and data.rstrip(b"\0").endswith(b"COMMIT"):
                    relay.answers_to_lose -= 1
                    database.recv(1 << 16)
                    return
