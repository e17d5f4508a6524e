"""Stands between one client and a server on loopback, and holds each UDP packet for a while."""

import socket
import time
from collections import deque
from select import select
from threading import Thread
from typing import Any


class Delay:
    def __init__(self, server: str, round_trip: float) -> None:
        host, port = server.rsplit(":", 1)
        self.server, self.wait, self.is_open = (host, int(port)), round_trip / 2, True
        self.socket = socket.socket(type=socket.SOCK_DGRAM)
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 24)
        self.socket.bind(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.socket.getsockname()[1]}"
        Thread(target=self.run, daemon=True).start()

    def run(self) -> None:
        held: deque[tuple[float, bytes, Any]] = deque()
        client = None
        while self.is_open:
            while held and held[0][0] <= time.monotonic():
                self.socket.sendto(*held.popleft()[1:])
            patience = max(held[0][0] - time.monotonic(), 0) if held else 0.1
            if select([self.socket], [], [], patience)[0]:
                packet, sender = self.socket.recvfrom(1 << 16)
                client = client if sender == self.server else sender
                receiver = client if sender == self.server else self.server
                held.append((time.monotonic() + self.wait, packet, receiver))
        self.socket.close()
