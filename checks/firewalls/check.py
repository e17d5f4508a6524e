"""Prediction and a federated job from behind a firewall and a proxy, and a link shared with TCP.

Usage, as root, with iproute2, nftables and tinyproxy: check.py TACITA
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from wire import HUB, Wire, inside, wired

TACITA = str(Path(sys.argv[1]).resolve())
ASSETS = Path(__file__).resolve().parents[2] / "assets/cancer"
SITES = "north", "east", "south"
DIRECT = {name: value for name, value in os.environ.items() if not name.upper().endswith("_PROXY")}
PROXIED = DIRECT | {"HTTPS_PROXY": f"http://ada:secret@{HUB}:3128"}
PROXY = f"Listen {HUB}\nPort 3128\nBasicAuth ada secret\nTimeout 600\nLogLevel Critical\n"
ASK = f"--server {HUB}:4433 --server-key hub.pub --key north.key"
SENDER = f"""
import socket
listener = socket.create_server(("{HUB}", 5001))
listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, b"cubic")
print("listening on", flush=True)
stream, _ = listener.accept()
while True: stream.sendall(bytes(1 << 16))
"""
RECEIVER = f"""
import socket
stream = socket.create_connection(("{HUB}", 5001))
while stream.recv(1 << 20): pass
"""
misses: list[str] = []


def report(what: str, holds: bool) -> None:
    print(what if holds else f"{what}: MISSED", flush=True)
    misses.extend([] if holds else [what])


def tacita(line: str, prefix: list[str] | None = None, env: dict[str, str] = DIRECT) -> str:
    command = [*(prefix or []), TACITA, *line.split()]
    done = subprocess.run(
        command, check=False, env=env, capture_output=True, text=True, timeout=300
    )
    if done.returncode:
        sys.exit(f"{line}: {done.stderr}")
    return done.stdout


@contextmanager
def running(
    side: str, command: list[str], env: dict[str, str] = DIRECT
) -> Iterator[subprocess.Popen[bytes]]:
    streams = subprocess.PIPE, subprocess.DEVNULL
    process = subprocess.Popen(
        [*inside(side), *command], env=env, stdout=streams[0], stderr=streams[1]
    )
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def ready(process: subprocess.Popen[bytes]) -> None:
    if not process.stdout or b"listening" not in process.stdout.readline():
        sys.exit(f"{process.args!r} did not start")


def prepare() -> None:
    for party in "hub", *SITES:
        tacita(f"keygen {party}")
    data = f"--calibrate {ASSETS}/train.csv --label diagnosis --classes benign,malignant"
    tacita(f"compile {ASSETS}/mlp.onnx {data} -o cancer.tacita")
    header, *rows = (ASSETS / "train.csv").read_text().splitlines(keepends=True)
    Path("many.csv").write_text(header + "".join(rows * 40))
    for number, site in enumerate(SITES):
        Path(f"{site}.csv").write_text(header + "".join(rows[number :: len(SITES)]))
    keys = {party: Path(f"{party}.pub").read_text().strip() for party in ("hub", *SITES)}
    roster = ", ".join(f'{site} = "{keys[site]}"' for site in SITES)
    Path("job.toml").write_text(
        f'name = "walled"\ncoordinator = "{keys["hub"]}"\nsites = {{ {roster} }}\n'
        'model = { kind = "network", layers = ["dense 8", "relu"] }\n'
        'training = { rounds = 10 }\nprivacy = { epsilon = "none" }\n'
        '[data]\nlabel = "diagnosis"\nclasses = ["benign", "malignant"]\n'
        'features = ["worst_radius", "worst_texture", "worst_concave_points"]\n'
    )
    Path("proxy.conf").write_text(PROXY)


def predict(wire: Wire, rows: int, env: dict[str, str], transport: str) -> tuple[float, float]:
    """The median seconds of a whole command, and of its queries."""
    expected, times = tacita(f"predict many.csv --limit {rows} --local cancer.tacita"), []
    for _ in range(3):
        start = time.monotonic()
        line = f"predict many.csv --limit {rows} {ASK} --stats stats.json"
        answers = tacita(line, inside(wire.ward), env)
        stats = json.loads(Path("stats.json").read_text())
        if (answers, stats["transport"]) != (expected, transport):
            sys.exit(f"wrong answers, or by {stats['transport']}")
        times.append((time.monotonic() - start, stats["query_seconds"]))
    return statistics.median(it[0] for it in times), statistics.median(it[1] for it in times)


def federate(wire: Wire, env: dict[str, str], run: str) -> float:
    hub = f"coordinate job.toml --key hub.key --listen {HUB}:7401 --state hub-{run} -o hub.tacita"
    with ExitStack() as stack:
        parties = [stack.enter_context(running(wire.hub, [TACITA, *hub.split()]))]
        ready(parties[0])
        start = time.monotonic()
        for site in SITES:
            line = f"join job.toml --data {site}.csv --key {site}.key --server {HUB}:7401"
            line += f" --state {site}-{run} -o {site}.tacita"
            parties.append(stack.enter_context(running(wire.ward, [TACITA, *line.split()], env)))
        if any(party.wait(300) for party in parties):
            sys.exit(f"the job failed with {run}")
    if len({Path(f"{party}.tacita").read_bytes() for party in ("hub", *SITES)}) != 1:
        sys.exit("the parties have different models")
    return time.monotonic() - start


def firewalls(wire: Wire) -> None:
    ways = {
        "quic": ("", DIRECT, "quic"),
        "no-udp": ("meta l4proto tcp", DIRECT, "tcp"),
        "proxy": ("tcp dport 3128", PROXIED, "tcp"),
    }
    first: dict[str, float] = {}
    for name, (rule, env, transport) in ways.items():
        wire.allow_only(rule)
        one, many = (predict(wire, rows, env, transport) for rows in (1, 500))
        print(f"{name}: whole commands take {one[0]:.2f} s for a row, and {many[0]:.2f} s for 500")
        times = {
            "a row's query": one[1],
            "500 rows' queries": many[1],
            "a job": federate(wire, env, name),
        }
        for what, seconds in times.items():
            ratio = seconds / first.setdefault(what, seconds)
            report(f"{name}: {what} {seconds:.2f} s, {ratio:.2f} of QUIC's", ratio <= 1.2)
    wire.allow_only("")


def shares(wire: Wire, loss: float, with_tcp: bool, seconds: float) -> tuple[float, float]:
    """How much of the link Tacita's packets fill, and TCP's."""
    wire.loss = loss
    with ExitStack() as stack:
        if with_tcp:
            ready(stack.enter_context(running(wire.hub, [sys.executable, "-c", SENDER])))
            stack.enter_context(running(wire.ward, [sys.executable, "-c", RECEIVER]))
        line = f"predict many.csv {ASK} --model bulk"
        stack.enter_context(running(wire.ward, [TACITA, *line.replace("4433", "4434").split()]))
        time.sleep(3)
        before = dict(wire.delivered)
        time.sleep(seconds)
        own, other = (8 * (wire.delivered[it] - before[it]) / seconds for it in (17, 6))
    return own / wire.bits_per_second, other / wire.bits_per_second


def congestion(wire: Wire) -> None:
    # Few round trips and many bytes, so that only the link is the limit.
    line = f"serve bulk.tacita --engine boolean --key hub.key --allow north.pub --listen {HUB}:4434"
    Path("bulk.tacita").write_bytes(Path("cancer.tacita").read_bytes())
    with running(wire.hub, [TACITA, *line.split(), "--state", "bulk"]) as server:
        ready(server)
        own, _ = shares(wire, 0.01, False, 10)
        report(f"at 1% loss we fill {own:.0%} of the link", own >= 0.6)
        own, other = shares(wire, 0, True, 40)
        report(f"beside TCP CUBIC we fill {own:.0%}, and it {other:.0%}", 0.5 <= own / other <= 2)


with tempfile.TemporaryDirectory() as folder, wired(100e6, 0.04) as link:
    os.chdir(folder)
    prepare()
    serve = f"serve cancer.tacita --key hub.key --allow north.pub --listen {HUB}:4433"
    with (
        running(link.hub, [TACITA, *serve.split()]) as hub_server,
        running(link.hub, ["tinyproxy", "-d", "-c", "proxy.conf"]),
    ):
        ready(hub_server)
        firewalls(link)
    congestion(link)
sys.exit(bool(misses))
