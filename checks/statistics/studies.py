"""Runs a statistical job, on one machine or with real processes on loopback, and reads its results."""

import io
import json
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd


@dataclass
class Study:
    name: str
    kind: str
    outcome: dict[str, Any]
    """The keys of [data] that name it."""
    features: list[str]
    categories: dict[str, list[str]] = field(default_factory=dict)
    ranges: dict[str, list[float]] = field(default_factory=dict)
    model: dict[str, Any] = field(default_factory=dict)
    epsilon: float | None = None

    def sections(self, rows: int) -> str:
        data = self.outcome | {"features": self.features}
        data |= {f"categories.{name}": names for name, names in self.categories.items()}
        data |= {f"ranges.{name}": ends for name, ends in self.ranges.items()}
        keys = {f"data.{key}": value for key, value in data.items()}
        keys |= {f"model.{key}": value for key, value in (self.model | {"kind": self.kind}).items()}
        keys |= {"privacy.epsilon": self.epsilon or "none", "privacy.expected_rows": rows}
        return "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())


class Office:
    """A scratch folder, with the latest model in it."""

    def __init__(self, program: Path) -> None:
        self.program = program.resolve()
        self.scratch = tempfile.TemporaryDirectory()
        self.folder = Path(self.scratch.name)

    def start(self, command: str) -> subprocess.Popen[str]:
        with (self.folder / "log").open("a") as log:
            words = [str(self.program), *command.split()]
            return subprocess.Popen(
                words, cwd=self.folder, stdout=subprocess.PIPE, stderr=log, text=True
            )

    def finish(self, process: subprocess.Popen[str]) -> str:
        output = process.communicate()[0]
        if process.returncode:
            raise RuntimeError((self.folder / "log").read_text()[-2000:])
        return output

    def key(self, name: str) -> str:
        self.finish(self.start(f"keygen {name}"))
        return json.dumps((self.folder / f"{name}.pub").read_text().strip())

    def run(
        self, study: Study, sites: list[pd.DataFrame], tests: Sequence[pd.DataFrame] = ()
    ) -> dict[str, Any]:
        """With `train` for one site. New keys each time, so that no ledger remembers a job."""
        self.folder = Path(tempfile.mkdtemp(dir=self.scratch.name))
        names = [f"site{number}" for number in range(len(sites))]
        for name, rows in zip(names, sites, strict=True):
            rows.to_csv(self.folder / f"{name}.csv", index=False)
        for name, rows in zip(names, tests, strict=False):
            rows.to_csv(self.folder / f"{name}-test.csv", index=False)
        data = "--data {0}.csv" + (" --test {0}-test.csv" if tests else "")
        job = f"name = 'check'\n{study.sections(sum(map(len, sites)))}"
        if len(sites) > 1:
            job += f"coordinator = {self.key('hub')}\n"
            job += "".join(f"sites.{name} = {self.key(name)}\n" for name in names)
        (self.folder / "job.toml").write_text(job)
        outputs = "--results results.json" + ("" if study.kind == "summary" else " -o model.tacita")
        if len(sites) > 1:
            self.federate(names, data, outputs)
        else:
            self.finish(self.start(f"train job.toml {data.format('site0')} {outputs}"))
        results: dict[str, Any] = json.loads((self.folder / "results.json").read_text())
        return results

    def federate(self, names: list[str], data: str, outputs: str) -> None:
        own = "job.toml --key {0}.key --state {0}"
        parties = [self.start(f"coordinate {own.format('hub')} --listen 127.0.0.1:0 {outputs}")]
        try:
            assert parties[0].stdout is not None
            for address in parties[0].stdout.readline().split()[-1:]:
                join = f"join {own} {data} --server {address}"
                parties += [self.start(join.format(name)) for name in names]
            # Whoever fails first ends the job; the others might wait for it.
            while None in (statuses := [party.poll() for party in parties]) and not any(statuses):
                time.sleep(0.05)
            for party in sorted(parties, key=lambda party: not party.poll()):
                self.finish(party)
        finally:
            for party in parties:
                party.kill()

    def predict(self, rows: pd.DataFrame) -> pd.DataFrame:
        rows.to_csv(self.folder / "asked.csv", index=False)
        answers = self.finish(self.start("predict asked.csv --local model.tacita"))
        return pd.read_csv(io.StringIO(answers))
