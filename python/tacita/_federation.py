"""Both ends of a federated job."""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._errors import InputError
from ._keys import Path
from ._model import Model
from ._prediction import listed
from ._rows import Column, Frame, Rows, columns_of, is_frame, places, select, to_array
from ._trainer import Adapter, Arrays, Layout, Trainer

Data = Path | list[Path] | Frame | tuple[Rows, ArrayLike]


@dataclass(frozen=True)
class Round:
    """What the coordinator learnt of one round."""

    number: int
    sites: int
    metrics: dict[str, float]
    """A custom job's means from `evaluate`; a network's `loss` and `held_out_loss`."""
    rolled_back: str | None
    """Why the round's update was discarded."""


@dataclass(frozen=True)
class Outcome:
    """What a party has when a job is done."""

    model: Model | None
    """A built-in job's result."""
    parameters: Arrays = field(repr=False)
    """A custom job's result."""
    metrics: dict[str, float]
    """The result on the test rows: a site's own, or for the coordinator those of all sites."""
    rounds: list[Round]
    """Empty at a site."""
    epsilon_spent: float | None


def _outcome(
    ending: tuple[_native.Model | None, list[bytearray], str], layout: Layout | None
) -> Outcome:
    model, contents, summary = ending
    report, metrics = json.loads(summary)

    def described(entry: dict[str, Any]) -> Round:
        losses = {key: entry[key] for key in ["loss", "held_out_loss"] if entry[key] is not None}
        measured = entry["metrics"] or losses
        return Round(entry["round"], entry["sites"], measured, entry["rolled_back"])

    return Outcome(
        model=Model(model) if model else None,
        parameters=layout.arrays(contents) if layout else [],
        metrics=metrics,
        rounds=list(map(described, report["rounds"])),
        epsilon_spent=report["epsilon_spent"],
    )


def _earlier_outcome(job: Path, state: Path, layout: Layout | None) -> Outcome | None:
    """The result of a job that an earlier version finished. One that it did not is refused."""
    found = _native.earlier_outcome(job, state, layout.shaped if layout else None)
    if found is None:
        return None
    ending, unfinished = found
    outcome = _outcome(ending, layout)
    if unfinished is None:
        return outcome
    path, way_on = unfinished
    with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        np.savez(file, *outcome.parameters)
    raise InputError(way_on)


class Coordinator:
    """Listens for a job's sites from the moment it is made; `run` then takes the sums.

    Args:
        job: The job file, which every site holds too.
        key: The coordinator's `.key` file.
        state: A folder for the job's progress. A coordinator with the same arguments resumes.
        listen: The UDP address. Port 0 picks a free one, which `address` gives.
        parameters: The arrays that a custom job starts from.
        patience: With `min_sites`, the seconds that a round waits for a site that is still
            working; 600 by default.
    """

    def __init__(
        self,
        job: Path,
        *,
        key: Path,
        state: Path,
        listen: str = "127.0.0.1:7401",
        parameters: Iterable[ArrayLike] | None = None,
        patience: int | None = None,
    ) -> None:
        self._layout = None if parameters is None else Layout(parameters)
        initial = self._layout.shaped if self._layout else None
        self._listen, place = listen, (key, listen, state, patience)
        earlier = _earlier_outcome(job, state, self._layout)
        self._job = earlier or _native.Coordinator(job, place, initial)

    @property
    def address(self) -> str:
        """The `HOST:PORT` that it listens on."""
        return self._listen if isinstance(self._job, Outcome) else self._job.address

    def run(self) -> Outcome:
        """Run the job to its end, waiting for sites as long as it takes."""
        if isinstance(self._job, Outcome):
            return self._job
        return _outcome(self._job.run(), self._layout)

    def close(self) -> None:
        """Free the address and the state folder. From another thread, this interrupts `run`."""
        if not isinstance(self._job, Outcome):
            self._job.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def join(
    job: Path,
    trainer: Trainer | None = None,
    *,
    data: Data | None = None,
    test: Data | None = None,
    key: Path,
    server: str,
    state: Path,
    accept_changes: bool = False,
    accept_roster: bool = False,
    max_epsilon: float | None = None,
) -> Outcome:
    """Take part in a job as a site until it is done, dialling the coordinator as often as needed.

    Args:
        job: The job file, which the coordinator holds too.
        trainer: For a custom job. Its methods run on this thread, and whatever they raise is
            raised here, after leaving the job.
        data: For a built-in job: data files, a frame with the job's columns, or (rows, labels).
            In place of labels go a job's targets, or its times and events as two columns.
        test: Likewise, rows to test the final model on.
        key: This site's `.key` file. Its ledger of jobs is kept beside it.
        server: The coordinator's `HOST:PORT`.
        state: A folder for the job's progress and audit log. The same call resumes from it.
        accept_changes: Join without an epsilon, although an earlier job on these columns had
            another roster or other rows. The ledger cannot see a trainer's rows, so it takes them
            to differ from those of any other job.
        accept_roster: Another name for `accept_changes`.
        max_epsilon: The most that all of this key's jobs may spend together. The ledger keeps it
            until another is given; `math.inf` lifts it.
    """
    place = key, server, state, accept_changes or accept_roster, max_epsilon
    if trainer is not None and data is None and test is None:
        adapter = Adapter(trainer)
        if earlier := _earlier_outcome(job, state, adapter.layout):
            return earlier
        ending = _native.join_custom(job, place, adapter.layout.shaped, adapter)
        return _outcome(ending, adapter.layout)
    if trainer is not None or data is None:
        raise InputError("give either a trainer, for a custom job, or data")
    if earlier := _earlier_outcome(job, state, None):
        return earlier
    tested = None if test is None else _examples(job, test)
    return _outcome(_native.join(job, place, _examples(job, data), tested), None)


def _examples(job: Path, data: Data) -> list[Path] | tuple[NDArray[Any], list[float]]:
    if isinstance(data, str | os.PathLike | list):
        return listed(data)
    schema, names, classes = json.loads(_native.describe_job(job))
    if not names and not classes and not isinstance(data, tuple):
        return to_array(data, columns_of(schema)), []
    if is_frame(data) and names:
        data = data, select(data, names)
    if not isinstance(data, tuple) or len(data) != 2:
        raise TypeError("data must be files, a frame with the job's label, or (rows, labels)")
    rows, outcomes = data
    return to_array(rows, columns_of(schema)), _cells(outcomes, names, classes).ravel().tolist()


def _cells(outcomes: Any, names: list[str], classes: list[str]) -> NDArray[Any]:
    """Each row's place among the classes, its target, or its time and event. NaN is a gap."""
    if classes:
        labels = np.ravel(outcomes)
        gaps = outcomes.isna() if hasattr(outcomes, "isna") else labels != labels
        known, cells = ~np.ravel(gaps), np.full(len(labels), np.nan)
        cells[known] = places("job's classes", labels[known], classes)
        return cells
    if is_frame(outcomes):
        return to_array(outcomes, [Column(name) for name in names])
    cells = to_array(outcomes, [])
    if len(names) == 2 and cells.shape[1:] != (2,):
        raise InputError("the outcomes must be two columns: each row's time, and its event")
    return cells
