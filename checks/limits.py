"""Gives Tacita files past each stated limit, under caps on memory and processor time.

Each must be refused with status 2, by a message that names the cause. For Linux.

Usage: python checks/limits.py target/release/tacita
"""

import hashlib
import os
import struct
import subprocess
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

MIB = 1 << 20
NETWORK = Path(__file__).resolve().parents[1] / "assets/cancer/mlp.onnx"
TABLE = 'label = "y"\nclasses = [0, 1]\nfeatures = ["a", "b"]'
IMAGE = "classes = [0, 1]\nimage = [1, 2, 2]"
LINEAR = 'kind = "network"\nlayers = []'

# A command's arguments, and what its refusal must say.
Case = tuple[str, str]


def write(name: str, content: bytes, length: int = 0) -> str:
    """Zeros fill the file up to `length`, and take no room on disk."""
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    os.truncate(path, max(length, len(content)))
    return name


def job(name: str, data: str, model: str = LINEAR) -> str:
    return write(name, f'name = "limits"\n[data]\n{data}\n[model]\n{model}\n'.encode())


def varints(*numbers: int) -> bytes:
    """As both protobuf and postcard write them."""
    encoded = bytearray()
    for number in numbers:
        while number > 127:
            encoded.append(number & 127 | 128)
            number >>= 7
        encoded.append(number)
    return bytes(encoded)


def archive(name: str, member: str, declared: int) -> str:
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file:
        with file.open(member, "w") as entry:
            for _ in range(520):
                entry.write(bytes(MIB))
        file.getinfo(member).file_size = declared
    return name


def tables_and_arrays() -> Iterator[Case]:
    train = f"train {job('table.toml', TABLE)} -o out --data "
    rows = b"a,b,y\n1,2,0\n"
    yield train + write("long_row.csv", rows, 64 << 30), "longer than"
    yield train + write("no_header.csv", b"a" * (2 * MIB)), "header"
    yield train + archive("bomb.xlsx", "sheet.xml", 520 * MIB), "unpacks to more"
    yield train + archive("lying.xlsx", "sheet.xml", 9), "xlsx workbook"
    calibrate = f"compile {NETWORK} -o out --calibrate "
    yield calibrate + archive("bomb.npz", "x.npy", 17 << 30), "unpacks to more"
    yield calibrate + archive("lying.npz", "x.npy", 9), "x: "
    endless = write("header.npy", b"\x93NUMPY\x02\x00\xff\xff\xff\xff", 5 << 30)
    yield calibrate + endless, "longer than"
    header = b"{'descr': '<f4', 'fortran_order': False, 'shape': (%d, 30)}\n" % (1 << 50)
    start = b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header))
    yield calibrate + write("shape.npy", start + header), "do not fill"


def images() -> Iterator[Case]:
    def chunk(body: bytes) -> bytes:
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    size = chunk(b"IHDR" + struct.pack(">IIBBBBB", 60_000, 60_000, 8, 2, 0, 0, 0))
    png = b"\x89PNG\r\n\x1a\n" + size + chunk(b"IDAT" + zlib.compress(b"")) + chunk(b"IEND")
    train = f"train {job('image.toml', IMAGE)} -o out --data "
    write("pixels/0/a.png", png)
    yield train + "pixels", "must decode to"
    write("bytes/0/a.png", png, 513 * MIB)
    yield train + "bytes", "at most"
    write("nested/" + "0/" * 12 + "a.png", png)
    yield train + "nested", "nest more than"


def graphs() -> Iterator[Case]:
    def field(number: int, content: bytes) -> bytes:
        return varints(number << 3 | 2, len(content)) + content

    def compile_graph(name: str, row: list[int], nodes: bytes = b"") -> str:
        axes = b"".join(field(1, varints(8, length)) for length in [1, *row])
        port = field(1, b"x") + field(2, field(1, varints(8, 1) + field(2, axes)))
        graph = nodes + field(11, port) + field(12, port)
        file = write(name, field(7, graph) + field(8, varints(16, 17)))
        return f"compile {file} --calibrate rows.csv -o out"

    yield f"compile {write('big.onnx', b'', 3 << 30)} --calibrate rows.csv -o out", "limit"
    yield compile_graph("nodes.onnx", [2], field(1, b"") * 20_001), "20000 nodes"
    yield compile_graph("parsed.onnx", [2], field(1, b"") * (30 * MIB)), "limit"
    yield compile_graph("tensor.onnx", [1 << 20, 1 << 20]), "past the limit"
    yield compile_graph("axes.onnx", [1] * 9), "axes"


def cards() -> Iterator[Case]:
    """A model file starts with its card, which is read and checked as a client does a server's."""

    def inspect(name: str, plan: bytes, heads: bytes = b"\0") -> str:
        version, schema, label_and_fill_ins, encoding = bytes(16), b"\1\1\1", b"\0\0", b"\0\0"
        card = version + schema + label_and_fill_ins + encoding + plan + heads
        file = b"TACITA\1\0" + card + b"\0\0"
        return "inspect " + write(name, file + hashlib.sha256(file).digest())

    def lookups(count: int, values: int, bits: int) -> bytes:
        return varints(values, bits, count) + varints(1, 0, 1, bits) * count + varints(1, 0)

    yield "inspect " + write("big.tacita", b"TACITA", 2 << 30), "at most 1 GiB"
    yield inspect("claim.tacita", varints(1, 1, 1 << 60)), "invalid"
    yield inspect("stages.tacita", lookups(4097, 1, 1)), "4096 stages"
    yield inspect("tensor.tacita", lookups(0, 1 << 40, 8)), "values in one tensor"
    yield inspect("wires.tacita", lookups(99, 1 << 22, 1)), "wires"
    yield inspect("work.tacita", lookups(2, 1 << 22, 14)), "table entries"
    yield inspect("index.tacita", lookups(1, 1, 17)), "index bits"
    yield inspect("packed_stages.tacita", lookups(15 * MIB, 1, 1)), "4096 stages"
    head = varints(1, 0, 60 * MIB) + bytes(60 * MIB + 2)
    yield inspect("packed_classes.tacita", lookups(0, 1, 1), head), "invalid"


def jobs() -> Iterator[Case]:
    def train(name: str, data: str, model: str) -> str:
        return f"train {job(name, data, model)} --data rows.csv -o out"

    def network(*layers: str) -> str:
        return f'kind = "network"\nlayers = {list(layers)}'

    large = "classes = [0, 1]\nimage = [3, 512, 512]"
    yield f"train {write('big.toml', b'', 8 << 30)} --data rows.csv -o out", "4 MiB"
    yield train("nested.toml", "features = " + "[" * 100_000, LINEAR), "line 3"
    yield train("classes.toml", f"classes = {list(range(1025))}", LINEAR), "1024"
    yield train("row.toml", "classes = [0, 1]\nimage = [3, 99999, 99999]", LINEAR), "in a row"
    yield train("rounds.toml", TABLE, LINEAR + "\n[training]\nrounds = 10001"), "10000"
    yield train("layers.toml", TABLE, network(*["relu"] * 257)), "256"
    yield train("weights.toml", TABLE, network("dense 60000", "dense 60000")), "layer"
    yield train("values.toml", large, network("conv 60000 3")), "layer"
    yield train("rams.toml", large, 'kind = "wisard"\nrams = 99999999'), "rams"
    start = write("start.onnx", b"", 513 * MIB)
    yield train("start.toml", TABLE, f'kind = "network"\nstart = "{start}"'), "128 MiB"


def is_refused(tacita: Path, arguments: str, cause: str) -> bool:
    # A card of nothing but tiny items grows to 2 GiB as it is read.
    gibibytes = 3 if "packed_classes" in arguments else 1
    caps = f"ulimit -v {gibibytes << 20} -t 20; exec timeout 200"
    command = ["bash", "-c", f'{caps} "$0" {arguments} 2>&1', str(tacita)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        said = " ".join(process.stdout.read().split())
        _, status, usage = os.wait4(process.pid, 0)
    passed = os.waitstatus_to_exitcode(status) == 2 and cause in said
    seconds = usage.ru_utime + usage.ru_stime
    print(f"{'ok' if passed else 'FAILED':6} {seconds:4.1f} s  {said[:160]}", flush=True)
    return passed


def main() -> None:
    tacita = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write("rows.csv", b"a,b,y\n1,2,0\n3,4,1\n")
        groups = [tables_and_arrays, images, graphs, cards, jobs]
        results = [is_refused(tacita, *case) for group in groups for case in group()]
    print(f"{sum(results)} of {len(results)} refused as they should be")
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
