"""A custom job's round from Python, as `custom_round.rs` takes it from Rust.

`python round.py SITES PARAMETERS` prints one line of JSON.
"""

import contextlib
import json
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tacita

Arrays = list[NDArray[np.float32]]
JOB = """
[model]
kind = "custom"
start = "start.npz"
[training]
rounds = 41
[privacy]
epsilon = "none"
"""


class Scaler:
    """Its training is to multiply."""

    def __init__(self) -> None:
        self.starts: list[float] = []

    def fit(self, parameters: Arrays, config: dict[str, Any]) -> tuple[Arrays, int, None]:
        self.starts.append(time.perf_counter())
        parameters[0] *= 0.99
        return parameters, 500, None


def seconds_per_round(sites: int = 4, size: int = 1_000_000) -> float:
    tacita.save_start("start.npz", [np.ones(size, np.float32)])
    trainers = {f"site{site}": Scaler() for site in range(sites)}
    roster = "".join(f'{name} = "{tacita.keygen(name)}"\n' for name in trainers)
    head = f'name = "bench"\ncoordinator = "{tacita.keygen("hub")}"\n[sites]\n'
    Path("job.toml").write_text(head + roster + JOB)
    hub = tacita.Coordinator("job.toml", key="hub.key", state="hub", listen="127.0.0.1:0")
    with hub, ThreadPoolExecutor(sites) as pool:
        for name, trainer in trainers.items():
            place = {"key": f"{name}.key", "server": hub.address, "state": name}
            pool.submit(tacita.join, "job.toml", trainer, **place)
        hub.run()
    return float(np.median(np.diff(trainers["site0"].starts)))


with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
    print(json.dumps({"seconds_per_round": seconds_per_round(*map(int, sys.argv[1:]))}))
