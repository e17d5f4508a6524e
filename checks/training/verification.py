"""Checks that sites which verify a job end with the same bytes, and warn only with cause.

Needs numpy, pandas and qemu-x86_64. DATA is a folder that holds `flchain/`, `heart/` and `mnist/`,
or holds them under `data/`. The status is 1 if a line says MISSED.

Usage: python checks/training/verification.py target/release/tacita DATA [PART...]

The parts are bytes, warnings and speed; by default all run. Coordinators that deviate are in
`cargo test --test cli federation::lying`.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from jobs import Rows, Workshop

# How each site is started. The emulated processors lack AVX-512, and then AVX, FMA and AES too.
MACHINES = [
    ["env", "RAYON_NUM_THREADS=1"],
    ["env", "RAYON_NUM_THREADS=7"],
    ["env", "RAYON_NUM_THREADS=2", "qemu-x86_64", "-cpu", "Haswell"],
    ["env", "RAYON_NUM_THREADS=3", "qemu-x86_64", "-cpu", "qemu64"],
]
NATIVE: list[list[str]] = [[]] * len(MACHINES)
# Parameters, Flower's unprotected round from docs/performance.md, and how often it must be beaten.
RACES = [(118_000, 0.020, 1), (5_000_000, 0.95, 3)]

HEART = """label = 'disease'
classes = [0, 1]
features = ['age', 'trestbps', 'thalach', 'oldpeak', 'exang', 'sex']
[data.ranges]
age = [20, 90]
trestbps = [0, 220]
thalach = [50, 220]
oldpeak = [-3, 7]
exang = [0, 1]
sex = [0, 1]"""
FLCHAIN = """label = 'died_200_days'
classes = [0, 1]
features = ['age', 'kappa', 'lambda']
ranges = { age = [50, 105], kappa = [0, 25], lambda = [0, 30] }"""
DIGITS = f"image = [1, 14, 14]\nclasses = {list(range(10))}"

Line = tuple[str, bool]


def job(data: str, model: str, epsilon: int | None = None, rounds: int | None = None) -> str:
    training = f"[training]\nrounds = {rounds}\n" if rounds else ""
    privacy = f"epsilon = {epsilon or repr('none')}\nexpected_rows = 2000"
    return f"[data]\n{data}\n[model]\n{model}\n{training}[privacy]\n{privacy}"


def network(*layers: str) -> str:
    return f"kind = 'network'\nlayers = {list(layers)}\nreveal = 'scores'"


def run(
    shop: Workshop, sections: str, sites: list[Rows], machines: list[list[str]]
) -> tuple[set[bytes], list[str]]:
    """The model files that the parties wrote, and each site's log."""
    shop.folder = Path(tempfile.mkdtemp(dir=shop.scratch.name))
    names = [f"site{number}" for number in range(len(sites))]
    roster = "".join(f"{name} = {shop.key(name)}\n" for name in names)
    head = f"name = 'check'\ncoordinator = {shop.key('hub')}\n[sites]\n{roster}"
    (shop.folder / "job.toml").write_text(head + sections)
    own = "job.toml --key {0}.key --state {0} -o {0}.tacita"
    parties = [shop.start("coordinate", *own.format("hub").split(), "--listen", "127.0.0.1:0")]
    logs = [shop.folder / f"{name}.log" for name in names]
    try:
        assert parties[0].stdout
        address = parties[0].stdout.readline().split()[-1]
        for name, rows, machine, log in zip(names, sites, machines, logs, strict=True):
            line = f"join {own.format(name)} --server {address} --data {shop.write(name, rows)}"
            command, file = [*machine, str(shop.program), *line.split()], log.open("w")
            parties.append(
                subprocess.Popen(command, cwd=shop.folder, stdout=file, stderr=file, text=True)
            )
        while None in (statuses := [party.poll() for party in parties]) and not any(statuses):
            time.sleep(0.1)
        if any(statuses):
            raise RuntimeError("\n".join(it.read_text()[-500:] for it in shop.folder.glob("*log")))
    finally:
        for party in parties:
            party.kill()
    files = {(shop.folder / f"{name}.tacita").read_bytes() for name in ["hub", *names]}
    return files, [log.read_text() for log in logs]


def tables(folder: Path) -> list[Rows]:
    return [pd.read_csv(file) for file in sorted(folder.glob("*_train.csv"))]


def digits(folder: Path, rows: int) -> list[Rows]:
    """Halved in size. Each site has two or three of the digits."""
    train = np.load(folder / "mnist/train.npz")
    images, labels = train["x"][:rows].reshape(-1, 28, 28)[:, ::2, ::2], train["y"][:rows]
    return [(images[labels % 4 == site], labels[labels % 4 == site]) for site in range(4)]


def same_bytes(shop: Workshop, folder: Path) -> Iterator[Line]:
    heart, images = tables(folder / "heart"), digits(folder, 200)
    convolution = network("conv 4 4 3", "relu", "dense 20", "relu")
    for name, sections, sites in [
        ("a network with tanh", job(HEART, network("dense 20", "tanh"), rounds=4), heart),
        ("a network at epsilon 4", job(HEART, network("dense 8", "sigmoid"), 4, 4), heart),
        ("a convolution", job(DIGITS, convolution, rounds=2), images),
        ("logistic regression", job(HEART, "kind = 'logistic'"), heart),
        ("boosted trees", job(HEART, "kind = 'trees'\ntrees = 5"), heart),
        ("a WiSARD", job(HEART, "kind = 'wisard'"), heart),
    ]:
        files, _ = run(shop, sections, sites, MACHINES)
        yield f"{name}: {len(files)} distinct model file(s) at five parties", len(files) == 1


def warnings(shop: Workshop, folder: Path) -> Iterator[Line]:
    def warned(sections: str, sites: list[Rows]) -> list[int]:
        logs = run(shop, sections, sites, NATIVE)[1]
        return [site for site, log in enumerate(logs) if "warning:" in log or "rolled back" in log]

    heart, flchain = tables(folder / "heart"), pd.concat(tables(folder / "flchain"))
    survivors, rest = flchain[flchain.died_200_days == 0][:1000], flchain[2000:]
    by_age = [rest[rest.age < 60], rest[rest.age.between(60, 79)], rest[rest.age >= 80]]
    hidden = network("dense 16", "relu")
    for epsilon in [None, 4]:
        for name, sections, sites in [
            ("four hospitals", job(HEART, hidden, epsilon), heart),
            ("a rare outcome by age", job(FLCHAIN, network(), epsilon), [survivors, *by_age]),
            ("digits by site", job(DIGITS, hidden, epsilon, 30), digits(folder, 2000)),
        ]:
            found = warned(sections, sites)
            yield f"{name}, epsilon {epsilon}: warnings at sites {found}", not found
        pooled = pd.concat(heart).sample(frac=1, random_state=0)
        for share, expected in [(0.25, [0]), (0.7, [1, 2, 3])]:
            swapped, others = pooled[: int(share * len(pooled))], pooled[int(share * len(pooled)) :]
            sites = [swapped.assign(disease=1 - swapped.disease), *(others[n::3] for n in range(3))]
            found = warned(job(HEART, network(), epsilon), sites)
            text = f"site 0 swaps {share:.0%} of the labels, epsilon {epsilon}: warnings at {found}"
            yield text, bool(found) and set(found) <= set(expected)


def speed(shop: Workshop, _: Path) -> Iterator[Line]:
    for parameters, flower, times in RACES:
        line = f"bench --aggregation --sites 4 --parameters {parameters} --json"
        seconds = json.loads(shop.run(*line.split()))["seconds_per_round"]
        text = f"a verified round of {parameters}: {seconds:.4f} s, against Flower's {flower} s"
        yield text, seconds * times < flower


PARTS = {"bytes": same_bytes, "warnings": warnings, "speed": speed}


def main(program: str, data: str, *parts: str) -> int:
    folder = Path(data) / "data" if (Path(data) / "data").is_dir() else Path(data)
    shop, misses = Workshop(Path(program)), 0
    for text, is_met in (line for part in parts or PARTS for line in PARTS[part](shop, folder)):
        print(text if is_met else f"{text}: MISSED", flush=True)
        misses += not is_met
    return int(misses > 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
