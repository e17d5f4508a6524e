"""A custom job's start, config, server step, hook and report, and its differential privacy."""

import json
from pathlib import Path

import numpy as np
import pytest
from conftest import command
from test_federation import CUSTOM, MODEL, Adding, coordinator, join, write_job

import tacita
from tacita._trainer import CustomJob

PRIVATE = MODEL + "[privacy]\nepsilon = 4\nexpected_rows = 3000\n[training]\nbatch = 300\n"


def run(pool, trainers, **options):
    with coordinator() as hub:
        sites = [pool.submit(join, site, hub.address, it) for site, it in zip("abc", trainers)]
        return hub.run(**options), [site.result() for site in sites]


def edit_job(old, new):
    text = Path("job.toml").read_text()
    assert old in text
    Path("job.toml").write_text(text.replace(old, new))


class Configured:
    def __init__(self, rows):
        self.rows, self.configs = rows, []

    def fit(self, parameters, config):
        self.configs.append(config)
        metrics = {"train_loss": self.rows * config["server_round"], "loss": 99, "note": "text"}
        return [array + config["local_epochs"] for array in parameters], self.rows, metrics

    def evaluate(self, parameters, config):
        return parameters[0].mean(), 1, {}


def test_the_job_carries_the_config_and_each_round_reaches_the_hook_and_the_report(pool):
    config = '[config]\nlocal_epochs = 2\nrate = 1.0\nsgd = { name = "plain", nesterov = true }\n'
    write_job("abc", CUSTOM + 'fit_metrics = ["train_loss"]\n' + config, [np.zeros(2)])
    trainers, told = [Configured(rows) for rows in [1, 1, 2]], []
    outcome, _ = run(pool, trainers, on_round=lambda *both: told.append(both))
    expected = {"local_epochs": 2, "rate": 1.0, "sgd.name": "plain", "sgd.nesterov": True}
    assert json.dumps(trainers[0].configs[1]) == json.dumps({**expected, "server_round": 2})
    assert [round for round, _ in told] == outcome.rounds
    assert [arrays[0][0] for _, arrays in told] == [2, 4, 6]
    assert [it.metrics for it in outcome.rounds] == [{"loss": it} for it in [2, 4, 6]]
    assert [it.fit_metrics for it in outcome.rounds] == [{"train_loss": it} for it in [1.5, 3, 4.5]]
    assert "train_loss" in Path("hub/report.html").read_text()


def test_a_job_resumes_after_its_hook_has_raised(pool):
    write_job("abc", CUSTOM)
    told = []
    with coordinator() as hub:
        sites = [pool.submit(join, site, hub.address, Adding(1, 1)) for site in "abc"]
        with pytest.raises(ZeroDivisionError):
            hub.run(on_round=lambda round, _: 1 / 0)
    with coordinator(hub.address) as hub:
        hub.run(on_round=lambda round, arrays: told.append((round.number, arrays[0][0, 0])))
    assert told[-1] == (3, 3)
    assert all(site.result().parameters for site in sites)


def test_a_start_file_is_read_as_numpy_reads_it(pool):
    cube = np.arange(24).reshape(2, 3, 4)
    arrays = [cube.T, np.asfortranarray(cube, ">f4"), np.array([2**63 - 1], np.uint64), -cube / 7]
    write_job("abc", CUSTOM, arrays)

    class Idle:
        def fit(self, parameters, config):
            return parameters, 1, {}

    with coordinator() as hub:
        # The same arrays, packed otherwise, make the same job.
        np.savez_compressed("start.npz", *(it.astype(it.dtype.name, "C") for it in arrays))
        sites = [pool.submit(join, site, hub.address, Idle()) for site in "abc"]
        hub.run()
    for found, expected in zip(sites[0].result().parameters, arrays, strict=True):
        assert found.dtype.name == expected.dtype.name
        assert found.tolist() == expected.tolist()


@pytest.mark.parametrize(
    "spoil, message",
    [
        (lambda: edit_job('start = "start.npz"', ""), "needs model.start.*save_start"),
        (lambda: Path("start.npz").unlink(), "model.start: .*start.npz"),
        (lambda: Path("start.npz").write_text("weights"), "cannot be read as an npz"),
        (lambda: np.savez("start.npz"), "holds no array"),
        (lambda: np.savez("start.npz", w=[np.nan]), '"w" holds NaN'),
        (lambda: np.savez("start.npz", w=["text"]), 'array "w": .*text'),
        (lambda: np.savez("start.npz", w=np.array([2**63], np.uint64)), "below 2"),
    ],
)
def test_a_start_that_cannot_be_used_is_named(spoil, message):
    write_job("abc", CUSTOM)
    spoil()
    with pytest.raises(tacita.InputError, match=message):
        coordinator()


def test_the_command_line_leaves_a_custom_job_to_python():
    write_job("abc", CUSTOM)
    done = command("coordinate", "job.toml", "--key", "hub.key", "--state", "hub", "-o", "x.tacita")
    assert (done.returncode, "run from Python" in done.stderr) == (2, True)


def test_running_statistics_are_known_by_their_names():
    names = ["0.weight", "0.bias", "0.running_mean", "0.running_var", "bn/moving_variance", "file"]
    write_job("abc", CUSTOM, {name: np.ones(2) for name in names})
    assert [it.name for it in CustomJob("job.toml").forms if it.is_buffer] == names[2:5]


class Logistic:
    """Rows that a line through the origin separates. One of them has no finite gradient."""

    def __init__(self, seed):
        self.x = np.random.default_rng(seed).normal(size=(1000, 4))
        self.y = self.x @ [2, -1, 0, 1] > 0
        self.asked = []

    def __len__(self):
        return len(self.y)

    def gradients(self, parameters, rows, config):
        self.asked.append(rows)
        for batch in np.array_split(rows, 3):
            errors = 1 / (1 + np.exp(-self.x[batch] @ parameters[0])) - self.y[batch]
            yield {"w": np.where(batch == 7, np.nan, errors)[:, None] * self.x[batch]}

    def evaluate(self, parameters, config):
        return 0.0, len(self), {"accuracy": np.mean((self.x @ parameters[0] > 0) == self.y)}


def test_with_an_epsilon_a_model_is_learned_from_gradients_and_no_metric_leaves(pool):
    write_job("abc", PRIVATE + "rounds = 20\n", {"w": np.zeros(4), "running_var": np.ones(1)})
    trainers = [Logistic(seed) for seed in range(3)]
    outcome, sites = run(pool, trainers)
    assert all(3.99 < party.epsilon_spent <= 4 for party in [outcome, *sites])
    assert outcome.metrics == {} and not any(it.metrics for it in outcome.rounds)
    assert sites[0].metrics["accuracy"] > 0.75
    assert [it.tolist() for it in sites[1].parameters] == [outcome.parameters[0].tolist(), [1]]
    pages = [Path(party, "report.html").read_text() for party in ["hub", "a"]]
    assert ["accuracy" in page for page in pages] == [False, True]
    asked = [rows for trainer in trainers for rows in trainer.asked]
    assert len({rows.tobytes() for rows in asked}) == 60

    # What dp-accounting gives for two such jobs. Two over all rows would come to more.
    place = {"key": "a.key", "server": "127.0.0.1:9", "state": "again", "max_epsilon": 5}
    with pytest.raises(tacita.InputError, match=r"would spend epsilon 5\.17"):
        tacita.join("job.toml", trainers[0], **place)


@pytest.mark.parametrize(
    "gradients, message",
    [
        (lambda rows: [np.zeros((len(rows) - 1, 4))], "fewer gradients"),
        (lambda rows: [np.zeros(4)], r"shape \(4,\) for 'w', not an axis for the rows"),
        (lambda rows: {}, "no array named 'w'.*model.buffers"),
        (lambda rows: [], "0 arrays, but the job learns 1"),
    ],
)
def test_gradients_that_do_not_fit_are_named(pool, gradients, message):
    write_job("abc", PRIVATE + "rounds = 1\n", {"w": np.zeros(4)})
    faulty = Logistic(0)
    faulty.gradients = lambda parameters, rows, config: gradients(rows)
    with coordinator() as hub:
        running = pool.submit(hub.run)
        with pytest.raises(tacita.InputError, match="needs the methods gradients"):
            join("a", hub.address, Adding(1, 1))
        sites = [pool.submit(join, site, hub.address, Logistic(0)) for site in "bc"]
        with pytest.raises(tacita.InputError, match=message):
            join("a", hub.address, faulty)
        join("a", hub.address, Logistic(0))
        assert all(party.result().parameters for party in [running, *sites])
