import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import COMMAND

import tacita
from tacita._arrays import Form

MODEL = '[model]\nkind = "custom"\nstart = "start.npz"\n'
CUSTOM = MODEL + '[privacy]\nepsilon = "none"\n[training]\nrounds = 3\n'


def write_job(sites, sections, start=None):
    tacita.save_start("start.npz", initial() if start is None else start)
    roster = "".join(f'{site} = "{tacita.keygen(site)}"\n' for site in sites)
    head = f'name = "test"\ncoordinator = "{tacita.keygen("hub")}"\n[sites]\n{roster}'
    Path("job.toml").write_text(head + sections)


def coordinator(listen="127.0.0.1:0", **options):
    return tacita.Coordinator("job.toml", key="hub.key", state="hub", listen=listen, **options)


def join(site, address, trainer=None, **options):
    return tacita.join(
        "job.toml", trainer, key=f"{site}.key", server=address, state=site, **options
    )


def initial():
    return [
        np.zeros((2, 3), np.float32),
        np.full(3, 1e-9),
        np.array(2**60),
        np.zeros(2, np.int8),
        np.zeros(1, np.float16),
        np.zeros((0, 4), np.float32),
        np.array([True, False]),
    ]


class Adding:
    """Adds `step` to every number, in place. In round `fails_in` it applies `fault` instead."""

    def __init__(self, step, rows, fails_in=None, fault=None):
        self.step, self.rows, self.fails_in, self.fault = step, rows, fails_in, fault
        self.rounds = []

    def fit(self, parameters, config):
        self.rounds.append(config["server_round"])
        if config["server_round"] == self.fails_in:
            return self.fault(parameters)
        for array in parameters[:-1]:
            array += self.step
        return parameters, self.rows, {}

    def evaluate(self, parameters, config):
        metrics = {"accuracy": self.step / 100, "unlisted": 1, "note": "text"}
        return parameters[0].mean(), self.rows, metrics


def trainers():
    """Their weighted mean is 4."""
    return {"a": Adding(-10, 100), "b": Adding(1, 200), "c": Adding(8, 500)}


def assert_moved_by(outcome, distance):
    *moved, flags = outcome.parameters
    for found, start in zip(moved, initial()[:-1], strict=True):
        assert (found.dtype, found.shape) == (start.dtype, start.shape)
        np.testing.assert_allclose(found - start, distance, rtol=1e-6)
    assert flags.tolist() == [True, False]


def explode(parameters):
    raise KeyError("patient 17")


def test_any_list_of_arrays_gets_its_weighted_mean(pool):
    write_job("abc", CUSTOM)
    with coordinator() as hub:
        sites = [pool.submit(join, site, hub.address, it) for site, it in trainers().items()]
        outcome = hub.run()
    for party in [outcome, *(site.result() for site in sites)]:
        assert_moved_by(party, 12)
    assert [it.metrics["loss"] for it in outcome.rounds] == pytest.approx([4, 8, 12])
    assert outcome.metrics == pytest.approx({"loss": 12, "accuracy": 0.04})
    assert sites[2].result().metrics["accuracy"] == pytest.approx(0.08)


def test_the_others_carry_on_after_an_exception_in_fit(pool, capfd):
    write_job("abcd", CUSTOM + "min_sites = 3\n")
    with coordinator(patience=2) as hub:
        running = pool.submit(hub.run)
        failing = pool.submit(join, "d", hub.address, Adding(4, 100, 2, explode))
        sites = [pool.submit(join, site, hub.address, it) for site, it in trainers().items()]
        with pytest.raises(KeyError, match="patient 17"):
            failing.result()
        assert [it.sites for it in running.result().rounds][1:] == [3, 3]
    for site in sites:
        assert_moved_by(site.result(), 12)
    assert "patient" not in capfd.readouterr().err


def test_a_job_outlives_a_faulty_trainer_and_a_restarted_coordinator(pool):
    write_job("abc", CUSTOM)
    steady = trainers()
    with coordinator() as hub:
        running = pool.submit(hub.run)
        sites = [pool.submit(join, site, hub.address, steady[site]) for site in "ab"]
        for fault, error, message in [
            (explode, KeyError, "patient"),
            (lambda it: it, TypeError, r"must return \(arrays, rows, metrics\)"),
            (lambda it: (it[1:], 1, {}), tacita.InputError, "6 arrays, but the job has 7"),
            (lambda it: ([it[0].T, *it[1:]], 1, {}), tacita.InputError, r"\[3, 2\] as array 0"),
            (lambda it: ([it[0] * np.nan, *it[1:]], 1, {}), tacita.InputError, "NaN.*array 0"),
            (lambda it: (it, -1, {}), tacita.InputError, "not a number of rows"),
        ]:
            with pytest.raises(error, match=message):
                join("c", hub.address, Adding(8, 500, 2, fault))
    with pytest.raises(tacita.Error, match="interrupted"):
        running.result()
    with coordinator(hub.address) as hub:
        sites.append(pool.submit(join, "c", hub.address, steady["c"]))
        assert_moved_by(hub.run(), 12)
    assert all(site.result().parameters for site in sites)
    assert (steady["a"].rounds, steady["c"].rounds) == ([1, 2, 3], [2, 3])
    assert_moved_by(join("c", hub.address, Adding(0, 1)), 12)


def test_the_ledger_cannot_vouch_for_a_trainers_rows(pool):
    write_job("abc", CUSTOM)
    for options in [{}, {"accept_changes": True}, {"accept_roster": True}]:
        with coordinator() as hub:
            if options:
                with pytest.raises(tacita.InputError, match="cannot tell.*accept_changes"):
                    join("a", hub.address, Adding(1, 1))
            sites = [pool.submit(join, it, hub.address, Adding(1, 1), **options) for it in "abc"]
            hub.run()
        assert all(site.result().parameters for site in sites)
        for folder in ["hub", *"abc"]:
            shutil.rmtree(folder)
    for options in [{"max_epsilon": 8}, {"accept_changes": True}]:
        with pytest.raises(tacita.InputError, match="lifetime limit of 8"):
            join("a", hub.address, Adding(1, 1), **options)


class Giving:
    """Gives the same array whatever it is sent."""

    def __init__(self, array, rows):
        self.array, self.rows = array, rows

    def fit(self, parameters, config):
        return [self.array], self.rows, {}


def test_small_variances_stay_right_beside_a_large_one(pool):
    variances = np.array([50_000, 1e-3, 1e-6, 1e-12, 1e-30], np.float32)
    write_job("abc", CUSTOM, [np.ones_like(variances)])
    with coordinator() as hub:
        for site, factor in zip("abc", [0.5, 1, 1.5], strict=True):
            pool.submit(join, site, hub.address, Giving(variances * factor, 15_000))
        np.testing.assert_allclose(hub.run().parameters[0], variances, rtol=1e-6)


def test_a_job_in_which_no_site_has_rows_ends_at_every_party(pool):
    write_job("abc", CUSTOM, [np.ones(2)])
    with coordinator() as hub:
        sites = [pool.submit(join, site, hub.address, Giving(np.ones(2), 0)) for site in "abc"]
        for party in [hub.run, *(site.result for site in sites)]:
            with pytest.raises(tacita.InputError, match="zero rows in round 1"):
                party()


def left_by_format_1(job):
    kept = Path(__file__).parents[2] / "tests/fixtures/job-state-1" / job
    shutil.copytree(kept, ".", dirs_exist_ok=True)
    if job.startswith("custom"):
        tacita.save_start("start.npz", [np.zeros((2, 3), np.float32), np.array([5])])
        text = Path("job.toml").read_text()
        Path("job.toml").write_text(text.replace('[model]\nkind = "custom"\n', MODEL))


def test_a_custom_job_that_format_1_finished_gives_its_arrays():
    left_by_format_1("custom-finished")
    with coordinator() as hub:
        outcomes = hub.run(), join("east", hub.address, Adding(1, 1))
    for outcome in outcomes:
        assert [it.tolist() for it in outcome.parameters] == [[[8] * 3] * 2, [13]]
        assert outcome.metrics == {"loss": 8}
    assert [it.metrics["loss"] for it in outcomes[0].rounds] == [2, 4, 6, 8]


def test_a_custom_job_that_format_1_left_unfinished_gives_its_arrays_so_far():
    left_by_format_1("custom-unfinished")
    with pytest.raises(tacita.InputError, match="after 2 rounds are in .hub/arrays-so-far.npz"):
        coordinator()
    with np.load("hub/arrays-so-far.npz") as saved:
        assert [it.tolist() for it in saved.values()] == [[[4] * 3] * 2, [9]]
    with pytest.raises(tacita.InputError, match="new state folder"):
        join("east", "127.0.0.1:9", Adding(1, 1))


def test_a_built_in_job_that_format_1_finished_gives_its_model(test):
    left_by_format_1("wisard-finished")
    with coordinator() as hub:
        outcomes = hub.run(), join("east", hub.address, data=test)
    for outcome in outcomes:
        accuracy = np.mean(outcome.model.predict(test) == test.diagnosis)
        assert outcomes[0].metrics == {"accuracy": accuracy}


@pytest.mark.parametrize(
    "first, message",
    [
        (np.zeros(5), r"array 0 is float64 of shape \[5\] here"),
        (np.ones((2, 3), np.float32), "model.start is a file with hash"),
    ],
)
def test_a_site_with_other_arrays_is_told_which(pool, first, message):
    write_job("abc", CUSTOM)
    with coordinator() as hub:
        pool.submit(hub.run)
        tacita.save_start("start.npz", [first, *initial()[1:]])
        with pytest.raises(tacita.InputError, match=message):
            join("a", hub.address, Adding(1, 1))


def test_ctrl_c_interrupts_both_ends_and_frees_their_folders(start):
    write_job("abc", CUSTOM)
    script = """
import os, signal, threading, types, tacita
trainer = types.SimpleNamespace(fit=print)
for _ in range(2):
    hub = tacita.Coordinator("job.toml", key="hub.key", state="hub", listen="127.0.0.1:0")
    join = lambda: tacita.join("job.toml", trainer, key="a.key", server=hub.address, state="a")
    for wait in [join, hub.run]:
        threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            wait()
        except KeyboardInterrupt:
            print("interrupted")
"""
    assert start(sys.executable, "-c", script).communicate(timeout=60)[0] == "interrupted\n" * 4


def test_a_built_in_job_takes_frames_pairs_and_a_site_on_the_command_line(pool, start, train, test):
    write_job(
        "abc",
        """
[data]
label = "diagnosis"
classes = ["benign", "malignant"]
features = ["worst_radius", "worst_concave_points", "texture"]
categories = { texture = ["fine", "coarse"] }
[model]
kind = "wisard"
[privacy]
epsilon = "none"
""",
    )
    train, test = (
        rows.assign(texture=np.where(rows.worst_texture > 25, "coarse", "fine"))
        for rows in [train, test]
    )
    train.loc[::7, "texture"] = None
    train[2::3].to_csv("c.csv", index=False)
    with coordinator() as hub:
        options = f"--data c.csv --key c.key --server {hub.address} --state c"
        process = start(COMMAND, "join", "job.toml", *options.split())
        first = pool.submit(join, "a", hub.address, data=train[::3], test=test)
        second = pool.submit(join, "b", hub.address, data=(train[1::3], train.diagnosis[1::3]))
        outcome = hub.run()
    assert process.wait(timeout=30) == 0
    labels = outcome.model.predict(test)
    assert second.result().model.predict(test).tolist() == labels.tolist()
    accuracy = np.mean(labels == test.diagnosis)
    # One site alone has test rows, so a joint result would be its own.
    assert (outcome.metrics, first.result().metrics["accuracy"]) == ({}, accuracy)
    assert "test" not in first.result().results
    assert first.result().results["own"]["test"]["accuracy"] == accuracy
    assert outcome.results["job"]["hash"] in Path("a/report.html").read_text()
    assert accuracy > 0.85
    with pytest.raises(tacita.InputError, match='"rough" is not among the categories'):
        outcome.model.predict(test.assign(texture="rough"))


def test_integers_at_the_edge_of_their_type_do_not_wrap():
    form = Form("counts", "int32", True, (2,))
    beyond = np.array([2**31, -(2**31) - 1], np.int64)
    assert form.array(bytearray(beyond)).tolist() == [2**31 - 1, -(2**31)]
