"""Replicas and shards with a real object store, load balancer and name service."""

import json
import re
import select
import signal
import socket
import socketserver
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest
from conftest import ROOT, free_for_both, free_ports
from processes import eventually

ROWS = 10_000


def compile_cancer(cluster, name, flags=""):
    data = "--calibrate cancer/train.csv --label diagnosis --classes benign,malignant"
    cluster.run(f"compile cancer/mlp.onnx {data} --reveal scores {flags} -o {name}")


def publish_cancer(cluster, bucket, name="m.tacita"):
    compile_cancer(cluster, "m.tacita")
    cluster.run(f"publish m.tacita -o {bucket}/{name}")


def write_rows(count):
    header, *rows = Path("cancer/test.csv").read_text().splitlines(keepends=True)
    Path("rows.csv").write_text(header + "".join(rows[n % len(rows)] for n in range(count)))


def wait_for_requests(replicas, count):
    def requests():
        return sum(replica.log().count("audit") for replica in replicas)

    eventually(lambda: requests() > count, f"no {count} requests")


@pytest.mark.parametrize("route", ["addresses", "nginx"])
def test_ten_thousand_rows_outlive_two_of_three_replicas(cluster, bucket, balance, route):
    publish_cancer(cluster, bucket)
    write_rows(ROWS)
    replicas = [cluster.serve(f"{bucket}/m.tacita") for _ in range(3)]
    servers, flags = [replica.address for replica in replicas], "--batch 20 --stats stats.json"
    if route == "nginx":
        servers, flags = [balance(servers)], f"{flags} --connections 3"

    client = cluster.predict(f"rows.csv {flags}", servers)
    for replica in replicas:
        replica.wait_for_log("audit")
    wait_for_requests(replicas, ROWS // 20 // 10)
    for replica in replicas[:2]:
        replica.kill()

    assert client.succeeds() == cluster.run("predict rows.csv --local m.tacita")
    stats = json.loads(Path("stats.json").read_text())
    assert stats["rows"] == ROWS
    assert stats["moved_rows"] >= 2 * 20


def test_nginx_passes_tunnels_on(cluster, balance):
    compile_cancer(cluster, "m.tacita")
    address = balance([cluster.serve("m.tacita").address for _ in range(3)])
    client = cluster.predict("cancer/test.csv --transport tcp --connections 3", [address])
    assert client.succeeds() == cluster.run("predict cancer/test.csv --local m.tacita")


def test_a_silent_replica_gets_only_its_share_of_new_clients(cluster, balance):
    def new_socket():
        each = cluster.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        each.bind(("127.0.0.1", 0))
        return each

    replicas = [new_socket() for _ in range(3)]
    host, port = balance([f"127.0.0.1:{it.getsockname()[1]}" for it in replicas], "1s").split(":")

    def replica_of(client):
        client.sendto(b"?", (host, int(port)))
        (replica,), _, _ = select.select(replicas, [], [], 120)
        replica.recv(1)
        return replicas.index(replica)

    # The first replica's clients give up, and nginx forgets them. The others' stay.
    clients = [new_socket() for _ in range(12)]
    staying = [client for client in clients if replica_of(client) != 0]
    for _ in range(10):
        time.sleep(0.2)
        for client in staying:
            replica_of(client)
    assert sorted(replica_of(new_socket()) for _ in range(3)) == [0, 1, 2]


def test_publishing_under_load_fails_no_query_and_mixes_no_batch(cluster, bucket):
    write_rows(300)
    expected = []
    for version, bits in enumerate([6, 7, 8]):
        compile_cancer(cluster, f"v{version}.tacita", f"--bits {bits}")
        expected.append(cluster.run(f"predict rows.csv --local v{version}.tacita"))
    assert len(set(expected)) == 3
    cluster.run(f"publish v0.tacita -o {bucket}/m.tacita")
    # They notice at different times, so for a while they disagree.
    replicas = [cluster.serve(f"{bucket}/m.tacita --watch {seconds}") for seconds in [1, 2, 3]]

    def start():
        return cluster.predict("rows.csv --batch 5", [replica.address for replica in replicas])

    clients, seen = [start() for _ in range(3)], []

    def finish_one():
        seen.append(expected.index(clients.pop(0).succeeds()))
        clients.append(start())
        return seen[-1]

    assert finish_one() == 0
    for version in [1, 2]:
        cluster.run(f"publish v{version}.tacita -o {bucket}/m.tacita")
        eventually(
            lambda version=version: (
                finish_one() == version
                and all(replica.log().count("loaded") == version for replica in replicas)
            ),
            "the new version never came",
        )
    assert all(client.succeeds() in expected for client in clients)
    assert cluster.run(f"predict rows.csv --local {bucket}/m.tacita.previous") == expected[1]


def test_a_name_is_followed_as_its_records_change(cluster):
    compile_cancer(cluster, "m.tacita")
    write_rows(ROWS // 2)
    port = free_for_both()
    replicas = [cluster.serve("m.tacita", listen=f"127.0.0.{n}:{port}") for n in [2, 3, 4]]
    records = [f"{replica.address.split(':')[0]} tacita.test\n" for replica in replicas]
    Path("hosts").write_text(records[0] + records[1])
    own_hosts = 'mount --bind hosts /etc/hosts && RESOLV_MULTI=on exec "$0" "$@"'
    under = ["unshare", "--map-root-user", "--mount", "sh", "-c", own_hosts]

    client = cluster.predict("rows.csv --batch 5", [f"tacita.test:{port}"], under)
    for replica in replicas[:2]:
        replica.wait_for_log("audit")
    with Path("hosts").open("a") as hosts:
        hosts.write(records[2])
    for replica in replicas[:2]:
        replica.kill()
    assert client.succeeds() == cluster.run("predict rows.csv --local m.tacita")


def test_a_federated_wisard_is_published_sharded_and_served_from_the_store(cluster, bucket):
    sites = ["east", "north", "south"]
    for name in ["hub", *sites]:
        cluster.run(f"keygen {name}")
    roster = "".join(f'{site} = "{Path(f"{site}.pub").read_text().strip()}"\n' for site in sites)
    job = (ROOT / "examples/cancer_wisard.toml").read_text()
    hub_key = Path("hub.pub").read_text().strip()
    Path("job.toml").write_text(
        f'coordinator = "{hub_key}"\n{job}[privacy]\nepsilon = "none"\n[sites]\n{roster}'
    )
    place = "--listen 127.0.0.1:0 --key hub.key --state hub"
    hub = cluster.start(f"coordinate job.toml {place} -o {bucket}/m.tacita")
    for site in sites:
        place = f"--server {hub.address} --key {site}.key --state {site}"
        cluster.start(f"join job.toml --data cancer/train.csv {place} -o {site}.tacita")
    hub.succeeds()

    cluster.run(f"shard {bucket}/m.tacita --parts 5 -o {bucket}/parts")
    files = [f"{bucket}/parts/m.shard-{part}.tacita" for part in range(1, 6)]
    shards = [cluster.serve_shard(file) for file in 2 * files]
    front = cluster.serve_front(f"{bucket}/parts/m.tacita", shards)
    client = cluster.predict("cancer/test.csv --batch 2", [front.address])
    front.wait_for_log("audit")
    shards[3].kill()
    assert client.succeeds() == cluster.run("predict cancer/test.csv --local east.tacita")


def test_a_server_outlasts_its_store(cluster, bucket, seaweed):
    publish_cancer(cluster, bucket)
    server = cluster.serve(f"{bucket}/m.tacita --watch 1", under=["env", "AWS_TIMEOUT=1s"])
    address, store = server.address, seaweed.process
    store.send_signal(signal.SIGSTOP)
    try:
        server.wait_for_log("keeping the old model")
        printed = cluster.predict("cancer/test.csv", [address]).succeeds()
    finally:
        store.send_signal(signal.SIGCONT)
    assert printed == cluster.run("predict cancer/test.csv --local m.tacita")
    publish_cancer(cluster, bucket)
    server.wait_for_log("loaded")


def plain_endpoint(cluster, handler):
    """Runs a TCP server, and gives the variables that make it the store."""
    server = cluster.enter_context(socketserver.ThreadingTCPServer(("127.0.0.1", 0), handler))
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever).start()
    cluster.callback(server.shutdown)
    return [f"AWS_ENDPOINT=http://127.0.0.1:{server.server_address[1]}", "AWS_ALLOW_HTTP=true"]


def test_a_transfer_may_outlast_the_time_out_while_it_moves(cluster, bucket, seaweed):
    publish_cancer(cluster, bucket, "down.tacita")
    tenth_of_a_second = Path("m.tacita").stat().st_size // 60

    class Throttle(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", seaweed.ports["s3.port"])) as store:
                other = {self.request: store, store: self.request}
                with suppress(ConnectionError):
                    while True:
                        source = select.select(other, [], [])[0][0]
                        if not (piece := source.recv(tenth_of_a_second)):
                            return
                        other[source].sendall(piece)
                        time.sleep(0.1)

    under = ["env", "AWS_TIMEOUT=4s", *plain_endpoint(cluster, Throttle)]
    up = cluster.start(f"publish m.tacita -o {bucket}/up.tacita", under)
    down = cluster.start(f"inspect {bucket}/down.tacita", under)
    up.succeeds()
    assert down.succeeds() == cluster.run(f"inspect {bucket}/up.tacita")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("<Error><Code>RequestTimeTooSkewed</Code></Error>", "clock"),
        ("<Error><Code>QuotaExceeded</Code><Message>Full</Message></Error>", "QuotaExceeded: Full"),
        ("<html>Blocked</html>", "proxy"),
    ],
)
def test_a_refusal_is_not_always_the_fault_of_the_credentials(cluster, bucket, body, message):
    class Refusal(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(403)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(body.encode())

    server = cluster.serve(f"{bucket}/m.tacita", under=["env", *plain_endpoint(cluster, Refusal)])
    assert server.child.wait(60) == 2
    assert message in server.log()
    assert "credentials" not in server.log().replace(bucket, "")


def test_mistakes_with_the_store_are_explained(cluster, bucket, seaweed):
    compile_cancer(cluster, "m.tacita")
    plain = f"AWS_ENDPOINT=http://127.0.0.1:{seaweed.ports['s3.port']}"
    closed = f"AWS_ENDPOINT=https://127.0.0.1:{free_ports(1)[0]}"
    publish = f"publish m.tacita -o {bucket}/m.tacita"
    for environment, line, status, message in [
        ([], f"inspect {bucket}/m.tacita", 2, "no such object"),
        ([], "publish m.tacita -o s3://absent/m.tacita", 2, "no such bucket"),
        ([], "publish m.tacita -o s3://models", 2, "expected s3://BUCKET/"),
        (["AWS_SECRET_ACCESS_KEY=wrong"], publish, 2, "refused these credentials"),
        (["AWS_ACCESS_KEY_ID=reader"], publish, 1, "lack a permission"),
        ([plain], publish, 2, "AWS_ALLOW_HTTP"),
        ([plain, "AWS_ALLOW_HTTP=0"], publish, 2, "AWS_ALLOW_HTTP"),
        ([plain, "AWS_ALLOW_HTTP=true"], publish, 0, "^$"),
        (["-u", "SSL_CERT_FILE"], publish, 1, "certificate"),
        (["-u", "AWS_ACCESS_KEY_ID"], publish, 2, "no credentials"),
        (["AWS_ACCESS_KEY_ID=tacita\n"], publish, 2, "AWS_ACCESS_KEY_ID holds"),
        (["AWS_ENDPOINT=not a place"], publish, 2, "AWS_ENDPOINT"),
        ([closed], publish, 1, "[Cc]onnection refused"),
    ]:
        process = cluster.start(line, ["env", *environment])
        assert process.child.wait(60) == status, process.log()
        assert re.search(message, process.log()), process.log()
