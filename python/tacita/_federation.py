"""Running a job: at either end of a federation, or on one machine."""

import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arrays import Arrays
from ._errors import InputError
from ._flower import as_trainer
from ._keys import Path
from ._model import Model
from ._prediction import listed
from ._rows import Column, Frame, Rows, columns_of, is_frame, places, select, to_array
from ._trainer import Adapter, CustomJob, PrivateTrainer, Trainer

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
    fit_metrics: dict[str, float] = field(default_factory=dict)
    """A custom job's means from `fit`."""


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
    results: dict[str, Any] = field(default_factory=dict, repr=False)
    """The report's numbers, as `--results` writes them."""
    report: str = field(default="", repr=False)
    """The report, as a page of HTML."""


def _round(entry: dict[str, Any]) -> Round:
    losses = {key: entry[key] for key in ["loss", "held_out_loss"] if entry[key] is not None}
    measured = entry["metrics"] or losses
    return Round(
        entry["round"], entry["sites"], measured, entry["rolled_back"], entry["fit_metrics"]
    )


def _outcome(
    ending: tuple[_native.Model | None, list[bytearray], str], custom: CustomJob | None
) -> Outcome:
    model, contents, summary = ending
    report, metrics, results, page = json.loads(summary)
    return Outcome(
        model=Model(model) if model else None,
        parameters=custom.arrays(contents) if custom else [],
        metrics=metrics,
        rounds=list(map(_round, report["rounds"])),
        epsilon_spent=report["epsilon_spent"],
        results=results,
        report=page,
    )


def _earlier_outcome(job: Path, state: Path, custom: CustomJob | None) -> Outcome | None:
    """The result of a job that an earlier version finished. One that it did not is refused."""
    found = _native.earlier_outcome(job, state)
    if found is None:
        return None
    ending, unfinished = found
    outcome = _outcome(ending, custom)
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
        listen: For UDP and TCP. Port 0 picks a free one, which `address` gives.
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
        patience: int | None = None,
    ) -> None:
        self._custom = CustomJob(job)
        self._listen, place = listen, (key, listen, state, patience)
        earlier = _earlier_outcome(job, state, self._custom)
        self._job = earlier or _native.Coordinator(job, place)

    @property
    def address(self) -> str:
        """The `HOST:PORT` that it listens on."""
        return self._listen if isinstance(self._job, Outcome) else self._job.address

    def run(self, on_round: Callable[[Round, Arrays], object] | None = None) -> Outcome:
        """Run the job to its end, waiting for sites as long as it takes.

        Args:
            on_round: Is called on this thread once a round's result has been measured, with the
                round and a custom job's arrays after it. Whatever it raises is raised here, and
                the job can be resumed.
        """
        if isinstance(self._job, Outcome):
            return self._job

        def tell(entry: str, contents: list[bytearray]) -> None:
            if on_round:
                on_round(_round(json.loads(entry)), self._custom.arrays(contents))

        return _outcome(self._job.run(tell if on_round else None), self._custom)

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
    trainer: Trainer | PrivateTrainer | Callable[..., Any] | None = None,
    *,
    data: Data | None = None,
    test: Data | None = None,
    key: Path,
    server: str,
    state: Path,
    accept_changes: bool = False,
    accept_roster: bool = False,
    max_epsilon: float | None = None,
    node_config: Mapping[str, Any] | None = None,
) -> Outcome:
    """Take part in a job as a site until it is done, dialling the coordinator as often as needed.

    Args:
        job: The job file, which the coordinator holds too.
        trainer: For a custom job: a `Trainer`, or any of Flower's clients, a `client_fn` or a
            `ClientApp`; with an epsilon, a `PrivateTrainer`. It runs on this thread, and whatever
            it raises is raised here, after leaving the job.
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
        node_config: What Flower's `Context` holds under that name. It stays at this site.
    """
    place = key, server, state, accept_changes or accept_roster, max_epsilon
    custom, has_data = CustomJob(job), data is not None or test is not None
    if custom.forms:
        if trainer is None or has_data:
            raise InputError("a custom job takes a trainer, and no data")
        adapter = Adapter(as_trainer(trainer, custom, node_config or {}), custom)
        earlier = _earlier_outcome(job, state, custom)
        return earlier or _outcome(_native.join_custom(job, place, adapter), custom)
    if trainer is not None or data is None:
        raise InputError('give data: a trainer needs kind = "custom"')
    if earlier := _earlier_outcome(job, state, None):
        return earlier
    tested = None if test is None else _examples(job, test)
    return _outcome(_native.join(job, place, _examples(job, data), tested), None)


def train(job: Path, data: Data, *, test: Data | None = None) -> Outcome:
    """Run a built-in job on this machine alone, for which it needs no keys.

    Args:
        job: The job file.
        data: As for `join`.
        test: Likewise, rows to test the final model on.
    """
    tested = None if test is None else _examples(job, test)
    return _outcome(_native.train(job, _examples(job, data), tested), None)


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
        gaps = outcomes.isna() if hasattr(outcomes, "isna") else labels.astype(str) == "nan"
        known, cells = ~np.ravel(gaps), np.full(len(labels), np.nan)
        cells[known] = places("job's classes", labels[known], classes)
        return cells
    if is_frame(outcomes):
        return to_array(outcomes, [Column(name) for name in names])
    cells = to_array(outcomes, [])
    if len(names) == 2 and list(cells.shape[1:]) != [2]:
        raise InputError("the outcomes must be two columns: each row's time, and its event")
    return cells
