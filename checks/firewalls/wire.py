"""Two network namespaces, joined by a link with a rate, a delay, a drop-tail queue and random loss.

Kernels often lack netem, so the packets pass through this process, between two TUN devices.
"""

import fcntl
import os
import random
import select
import struct
import subprocess
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

HUB, WARD = "192.0.2.1", "192.0.2.2"
TUNSETIFF, TUN_WITHOUT_HEADER = 0x400454CA, 0x1001


@dataclass
class Wire:
    hub: str
    ward: str
    bits_per_second: float
    round_trip: float
    loss: float = 0.0
    # What has reached the ward, by IP protocol.
    delivered: dict[int, int] = field(default_factory=lambda: {6: 0, 17: 0})

    def carry(self, ends: list[int], stopped: threading.Event) -> None:
        flying: dict[int, deque[tuple[float, bytes]]] = {end: deque() for end in ends}
        busy_until = dict.fromkeys(ends, 0.0)
        while not stopped.is_set():
            due = min((queue[0][0] for queue in flying.values() if queue), default=float("inf"))
            readable, _, _ = select.select(ends, [], [], min(max(due - time.monotonic(), 0), 0.1))
            now = time.monotonic()
            for source in readable:
                packet, target = os.read(source, 2048), sum(ends) - source
                start = max(now, busy_until[target])
                # The queue holds a round trip's worth.
                if start - now <= self.round_trip:
                    busy_until[target] = start + 8 * len(packet) / self.bits_per_second
                    if random.random() >= self.loss:
                        flying[target].append((busy_until[target] + self.round_trip / 2, packet))
            for target, queue in flying.items():
                while queue and queue[0][0] <= now:
                    packet = queue.popleft()[1]
                    os.write(target, packet)
                    if target == ends[1] and packet[0] >> 4 == 4 and packet[9] in self.delivered:
                        self.delivered[packet[9]] += len(packet)

    def allow_only(self, rule: str) -> None:
        """A firewall before the ward that drops all else, or with no rule, none."""
        chain = f"type filter hook output priority 0; oif lo accept; {rule} accept; drop;"
        rules = "flush ruleset\n" + (
            f"table inet wall {{ chain out {{ {chain} }}; }}" if rule else ""
        )
        subprocess.run([*inside(self.ward), "nft", "-f", "-"], input=rules, text=True, check=True)


def inside(namespace: str) -> list[str]:
    return ["ip", "netns", "exec", namespace]


def ip(line: str) -> None:
    subprocess.run(["ip", *line.split()], check=True)


@contextmanager
def wired(bits_per_second: float, round_trip: float) -> Iterator[Wire]:
    wire = Wire(f"hub{os.getpid()}", f"ward{os.getpid()}", bits_per_second, round_trip)
    ends, stopped = [], threading.Event()
    for side, address in (wire.hub, HUB), (wire.ward, WARD):
        ends.append(os.open("/dev/net/tun", os.O_RDWR))
        fcntl.ioctl(ends[-1], TUNSETIFF, struct.pack("16sH22x", side.encode(), TUN_WITHOUT_HEADER))
        ip(f"netns add {side}")
        ip(f"link set {side} txqueuelen 10000 netns {side}")
        ip(f"-n {side} address add {address}/24 dev {side}")
        ip(f"-n {side} link set {side} up")
        ip(f"-n {side} link set lo up")
    carrier = threading.Thread(target=wire.carry, args=(ends, stopped))
    carrier.start()
    try:
        yield wire
    finally:
        stopped.set()
        carrier.join()
        for side in wire.hub, wire.ward:
            ip(f"netns delete {side}")
