"""Starts SeaweedFS and nginx on loopback. `weed`, `nginx` and `openssl` must be on the PATH."""

import grp
import json
import os
import pwd
import re
import shutil
import socket
import subprocess
from contextlib import ExitStack, chdir, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest
from processes import Cluster, Process, eventually

ROOT = Path(__file__).parents[2]
CREDENTIALS = {"accessKey": "tacita", "secretKey": "only-for-this-test"}


def pytest_addoption(parser):
    parser.addoption("--tacita", required=True, help="a binary built with --features s3")


def free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket()) for _ in range(count)]
        for each in sockets:
            each.bind(("127.0.0.1", 0))
        return [each.getsockname()[1] for each in sockets]


def free_for_both():
    """A port that is free for TCP and for UDP."""
    while True:
        with socket.socket(type=socket.SOCK_DGRAM) as probe, suppress(OSError):
            probe.bind(("127.0.0.1", free_ports(1)[0]))
            return probe.getsockname()[1]


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="session")
def seaweed(tmp_path_factory):
    """An S3 server with the bucket `models`, its ports, and the certificate of its TLS port."""
    folder = tmp_path_factory.mktemp("seaweed")
    user = {"name": "tacita", "credentials": [CREDENTIALS], "actions": ["Admin"]}
    key = {**CREDENTIALS, "accessKey": "reader"}
    reader = {"name": "reader", "credentials": [key], "actions": ["Read", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [user, reader]}))
    parts = ["master", "volume", "filer", "s3"]
    names = [f"{part}.port{kind}" for part in parts for kind in ["", ".grpc"]] + ["s3.port.https"]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    flags = (
        "-dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.peers=none "
        "-master.volumeSizeLimitMB=64 -volume.max=32 -volume.minFreeSpace=64MiB "
        "-filer -filer.localSocket=filer.sock "
        "-s3 -s3.config=s3.json -s3.localSocket=s3.sock -s3.port.iceberg=0 "
        "-s3.key.file=tls.key -s3.cert.file=tls.crt"
    )
    certify = (
        "openssl req -x509 -newkey rsa:2048 -nodes -keyout tls.key -out tls.crt -subj /CN=store "
        "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"
    )
    with chdir(folder):
        subprocess.run(certify.split(), check=True, capture_output=True)
        weed = Process(["weed", "server", *flags.split(), *(f"-{k}={v}" for k, v in ports.items())])
    try:
        eventually(lambda: accepts(ports["s3.port"]), "SeaweedFS did not start")
        master = f"-master=127.0.0.1:{ports['master.port']}.{ports['master.port.grpc']}"
        order = b"s3.bucket.create -name models"
        subprocess.run(["weed", "shell", master], input=order, check=True, timeout=120)
        yield SimpleNamespace(process=weed.child, ports=ports, certificate=folder / "tls.crt")
    finally:
        weed.kill()


@pytest.fixture
def cluster(request, tmp_path, monkeypatch):
    tacita = (request.config.invocation_params.dir / request.config.option.tacita).resolve()
    monkeypatch.chdir(tmp_path)
    # The tester's own account and proxy must stay out of this.
    for name in [name for name in os.environ if re.match("AWS_|.*_PROXY", name.upper())]:
        monkeypatch.delenv(name)
    Path("cancer").symlink_to(ROOT / "assets/cancer")
    with Cluster(tacita) as cluster:
        yield cluster


@pytest.fixture
def bucket(seaweed, cluster, tmp_path, monkeypatch):
    """A folder of this test's own in the store."""
    monkeypatch.setenv("AWS_ENDPOINT", f"https://127.0.0.1:{seaweed.ports['s3.port.https']}")
    monkeypatch.setenv("SSL_CERT_FILE", str(seaweed.certificate))
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", CREDENTIALS["accessKey"])
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", CREDENTIALS["secretKey"])
    return f"s3://models/{tmp_path.name}"


@pytest.fixture
def balance(cluster):
    """Runs deploy/nginx.conf with other addresses, and gives the one that it listens on."""

    def balance(upstreams, timeout="15s"):
        listen, upstreams = f"127.0.0.1:{free_for_both()}", iter(upstreams)
        text = (ROOT / "deploy/nginx.conf").read_text().replace("0.0.0.0:4433", listen)
        text = re.sub(r"192\.0\.2\.\d+:4433", lambda _: next(upstreams), text)
        text = text.replace("proxy_timeout 15s", f"proxy_timeout {timeout}")
        prefix = Path(shutil.which("nginx")).resolve().parents[1]
        modules = prefix.glob("lib/nginx/modules/ngx_stream_module.so")
        head = "".join(f"load_module {module};\n" for module in modules)
        if os.geteuid() == 0:
            head += f"user nobody {grp.getgrgid(pwd.getpwnam('nobody').pw_gid).gr_name};\n"
        Path("nginx.conf").write_text(f"{head}daemon off;\npid nginx.pid;\n{text}")
        nginx = cluster.spawn("nginx", "-p", Path.cwd(), "-c", "nginx.conf", "-e", "stderr")
        # Only a master that is asked to stop takes its workers with it.
        cluster.callback(lambda: (nginx.child.terminate(), nginx.child.wait(60)))
        eventually(lambda: Path("nginx.pid").exists() or nginx.child.poll(), "no nginx")
        assert nginx.child.poll() is None, nginx.log()
        return listen

    return balance
