"""Can a server tell two files of one length apart by the clock?

    python checks/cluster/timing.py target/release/tacita [--python]

The server's own log gives what it can time. Runs of each kind of file are shuffled, and each kind is
compared with the first by the Mann-Whitney test. An AUC of 0.5 is a guess, and 0 or 1 is certainty.
The exit status is 1 if any difference passes four standard errors. `--python` tries the installed
`tacita` package too, which asks through the Rust library.
"""

import argparse
import json
import os
import random
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from processes import Cluster, Process, eventually

CANCER = Path(__file__).resolve().parents[2] / "assets/cancer"
# The longest name that a client takes, in characters that it must spell out.
PADDED = "m" + "\u200b" * 341
MEASURES = ["before the first request", "between requests", "before the goodbye"]


def make_files(rows: int) -> dict[str, pd.DataFrame]:
    table = pd.read_csv(CANCER / "train.csv")
    by_class = [part.drop(columns="diagnosis") for _, part in table.groupby("diagnosis")]
    benign, malignant = (
        part.sample(rows, replace=True, random_state=0).reset_index(drop=True) for part in by_class
    )

    def spoilt(places: slice, cell: object) -> pd.DataFrame:
        column = benign.mean_radius.tolist()
        column[places] = [cell] * len(column[places])
        return benign.assign(mean_radius=column)

    return {
        "benign": benign,
        "malignant": malignant,
        "first refused": spoilt(slice(1), 1e9),
        "last refused": spoilt(slice(-1, None), 1e9),
        "all refused": spoilt(slice(None), 1e9),
        "all text": spoilt(slice(None), "high"),
    }


def watch(server: Process, ask: Callable[[], object]) -> list[float]:
    """The seconds that the server waited, for each of the measures."""
    start = len(server.log())
    ask()
    eventually(lambda: server.log()[start:].count('"disconnected"'), "no goodbye")
    waits, free = [], 0.0
    for line in map(json.loads, server.log()[start:].splitlines()):
        time = datetime.fromisoformat(line["timestamp"]).timestamp()
        waits.append(time - line.get("seconds", 0) - free)
        free = time
    # A client that asks nothing has only its goodbye, or not even that.
    return [sum(waits[1:2]), sum(waits[2:-1]), sum(waits[1:][-1:])]


def compare(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """The AUC, and its distance from one half in standard errors."""
    auc = np.sign(second[:, None] - first).mean() / 2 + 0.5
    return auc, abs(auc - 0.5) / np.sqrt((2 * len(first) + 1) / 12 / len(first) ** 2)


def from_python(address: str, split: Callable[[pd.DataFrame], list], frame: pd.DataFrame) -> None:
    import tacita

    calls = split(frame)
    with tacita.Client(address, server_key="server.pub", key="client.key") as client:
        for rows in calls:
            with suppress(tacita.InputError):
                client.predict(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tacita", type=lambda path: Path(path).resolve())
    parser.add_argument("--python", action="store_true")
    parser.add_argument("--rows", type=int, default=20)
    parser.add_argument("--runs", type=int, default=60)
    options = parser.parse_args()
    files, worst = make_files(options.rows), 0.0
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name, frame in files.items():
            frame.to_csv(f"{name.replace(' ', '-')}.csv", index=False)
        with Cluster(options.tacita) as cluster:
            data = f"--calibrate {CANCER}/train.csv --label diagnosis --classes b,{PADDED}"
            cluster.run(f"compile {CANCER}/mlp.onnx {data} --reveal scores -o m.tacita")
            server = cluster.serve("m.tacita --log-format json")

            def from_file(name: str) -> None:
                line = f"{name.replace(' ', '-')}.csv --batch 1 -o out.csv"
                cluster.predict(line, [server.address]).child.wait()

            def by_python(split: Callable[[pd.DataFrame], list]) -> Callable[[str], None]:
                return lambda name: from_python(server.address, split, files[name])

            ways = {"command": from_file}
            if options.python:
                ways["frame"] = by_python(lambda frame: [frame])
                ways["array, row by row"] = by_python(
                    lambda frame: list(frame.apply(pd.to_numeric, errors="coerce").to_numpy())
                )
            print(f"{'':36}" + "".join(f"{measure:>26}" for measure in MEASURES))
            for way, ask in ways.items():
                seen: dict[str, list] = {name: [] for name in files}
                for name in random.sample(list(files) * options.runs, len(files) * options.runs):
                    seen[name].append(watch(server, partial(ask, name)))
                first, *others = (np.array(runs).T for runs in seen.values())
                for name, other in zip(list(files)[1:], others, strict=True):
                    found = [compare(*pair) for pair in zip(first, other, strict=True)]
                    worst = max(worst, *(errors for _, errors in found))
                    print(f"{way:20}{name:16}" + "".join(f"{auc:26.2f}" for auc, _ in found))
    print(f"the largest difference is {worst:.1f} standard errors")
    sys.exit(int(worst > 4))


if __name__ == "__main__":
    main()
