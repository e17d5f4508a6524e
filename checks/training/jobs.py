"""Runs a job with real `coordinate` and `join` processes on loopback, and asks its model."""

import io
import json
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from delay import Delay

# A table with its labels in `y`, or images with theirs.
Rows = pd.DataFrame | tuple[np.ndarray, np.ndarray]


@dataclass
class Job:
    data: str
    layers: list[str]
    epsilon: float | None = None
    reveal: str = "scores"
    seed: int = 0
    model: str | None = None
    """The keys of [model], in place of a network's."""


class Workshop:
    """A scratch folder, with the latest model in it."""

    def __init__(self, program: Path) -> None:
        self.program = program.resolve()
        self.scratch = tempfile.TemporaryDirectory()
        self.folder = Path(self.scratch.name)
        self.seconds = 0.0
        """What the latest job took."""

    def start(self, *arguments: str) -> subprocess.Popen[str]:
        log = (self.folder / "log").open("a")
        command = [self.program, *arguments]
        return subprocess.Popen(
            command, cwd=self.folder, stdout=subprocess.PIPE, stderr=log, text=True
        )

    def finish(self, process: subprocess.Popen[str], statuses: tuple[int, ...] = (0,)) -> str:
        output = process.communicate()[0]
        if process.returncode not in statuses:
            raise RuntimeError((self.folder / "log").read_text()[-2000:])
        return output

    def run(self, *arguments: str) -> str:
        return self.finish(self.start(*arguments))

    def write(self, name: str, rows: Rows) -> str:
        if isinstance(rows, pd.DataFrame):
            rows.to_csv(self.folder / f"{name}.csv", index=False)
            return f"{name}.csv"
        np.savez(self.folder / f"{name}.npz", x=rows[0], y=rows[1])
        return f"{name}.npz"

    def key(self, name: str) -> str:
        self.run("keygen", name)
        return json.dumps((self.folder / f"{name}.pub").read_text().strip())

    def train(self, job: Job, sites: list[Rows], round_trip: float = 0) -> None:
        # New keys each time, so that no ledger remembers an earlier job.
        self.folder = Path(tempfile.mkdtemp(dir=self.scratch.name))
        names = [f"site{number}" for number in range(len(sites))]
        rows = sum(len(site if isinstance(site, pd.DataFrame) else site[1]) for site in sites)
        model = job.model or f"kind = 'network'\nlayers = {job.layers}"
        lines = [
            f"name = 'check'\ncoordinator = {self.key('hub')}\n[sites]",
            *(f"{name} = {self.key(name)}" for name in names),
            f"[data]\n{job.data}\n[training]\nseed = {job.seed}",
            f"[model]\n{model}\nreveal = '{job.reveal}'",
            f"[privacy]\nepsilon = {job.epsilon or repr('none')}\nexpected_rows = {rows}",
        ]
        (self.folder / "job.toml").write_text("\n".join(lines))
        own = "job.toml --key {0}.key --state {0}"
        command = f"coordinate {own.format('hub')} --listen 127.0.0.1:0 -o model.tacita"
        files = [self.write(name, site) for name, site in zip(names, sites, strict=True)]
        start, parties, delays = time.perf_counter(), [self.start(*command.split())], []
        try:
            address = parties[0].stdout.readline().split()[-1]
            for name, file in zip(names, files, strict=True):
                delays += [Delay(address, round_trip)] if round_trip else []
                server = delays[-1].address if delays else address
                command = f"join {own.format(name)} --server {server} --data {file}"
                parties.append(self.start(*command.split()))
            # Whoever fails first ends the job; the others might wait for it.
            while None in (statuses := [party.poll() for party in parties]) and not any(statuses):
                time.sleep(0.05)
            for party in sorted(parties, key=lambda party: not party.poll()):
                self.finish(party)
            self.seconds = time.perf_counter() - start
        finally:
            for delay in delays:
                delay.is_open = False
            for party in parties:
                party.kill()

    def predict(self, rows: Rows) -> pd.DataFrame:
        """A row that gets no answer has NaN."""
        process = self.start("predict", self.write("asked", rows), "--local", "model.tacita")
        return pd.read_csv(io.StringIO(self.finish(process, (0, 2))))

    def cost_over_compiled(self, calibration: Rows, reveal: str) -> float:
        """The bytes of a query, over those of the same network exported and compiled."""
        self.run("export", "model.tacita", "--onnx", "model.onnx")
        command = f"compile model.onnx --reveal {reveal} --accept-error -o compiled.tacita"
        label = ["--label", "y"] if isinstance(calibration, pd.DataFrame) else []
        file = self.write("calibration", calibration)
        self.run(*command.split(), *label, "--calibrate", file)
        few = calibration[:1] if label else tuple(part[:1] for part in calibration)
        models = ["model.tacita", "compiled.tacita"]
        output = self.run("evaluate", *models, *label, "--json", "--data", self.write("few", few))
        trained, compiled = (model["query_bytes"] for model in json.loads(output))
        return trained / compiled
