from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import command

import tacita

FEATURES = 'features = ["age", "arm"]\ncategories.arm = ["a", "b"]\n'


@pytest.fixture
def patients():
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"age": random.uniform(40, 80, 300), "arm": random.choice(["a", "b"], 300)})
    effect = 0.04 * (rows["age"] - 60) + 0.5 * (rows["arm"] == "b")
    failing = random.exponential(np.exp(-effect))
    rows["days"], rows["died"] = np.ceil(100 * np.minimum(failing, 1)), 1 * (failing < 1)
    return rows.assign(visits=random.poisson(np.exp(effect)))


def write_job(kind, outcome, sites=()):
    roster = "".join(f'sites.{site} = "{tacita.keygen(site)}"\n' for site in sites)
    hub = f'coordinator = "{tacita.keygen("hub")}"\n' if sites else ""
    keys = f'name = "test"\nmodel.kind = "{kind}"\nprivacy.epsilon = "none"\n{hub}{roster}'
    Path("job.toml").write_text(f"{keys}[data]\n{FEATURES}{outcome}")


def estimates(outcome):
    return np.array([it["estimate"] for it in outcome.results["coefficients"]])


def federate(pool, parts):
    def join(site, rows):
        return tacita.join("job.toml", data=rows, key=f"{site}.key", server=hub.address, state=site)

    with tacita.Coordinator("job.toml", key="hub.key", state="hub", listen="127.0.0.1:0") as hub:
        sites = pool.map(join, "abc", parts)
        return hub.run(), list(sites)


def test_a_frame_a_file_and_arrays_give_least_squares(patients):
    write_job("linear", 'target = "visits"')
    patients.loc[:5, "visits"] = None
    patients.to_csv("rows.csv", index=False)
    known = patients.dropna()
    terms = np.column_stack([np.ones(len(known)), known["age"], known["arm"] == "b"])
    expected = np.linalg.lstsq(terms, known["visits"])[0]
    for data in [patients, "rows.csv", (patients, patients["visits"].to_numpy())]:
        outcome = tacita.train("job.toml", data)
        np.testing.assert_allclose(estimates(outcome), expected, rtol=1e-5)
        assert outcome.results["rows_without_outcome"] == 6


@pytest.mark.parametrize(
    ("kind", "outcome"),
    [("cox", 'time = "days"\nevent = "died"'), ("poisson", 'target = "visits"')],
)
def test_sites_fit_a_model_that_answers_privately_by_its_formula(patients, pool, kind, outcome):
    write_job(kind, outcome, "abc")
    joint, sites = federate(pool, [patients[:30], patients[30:120], patients[120:]])
    assert all(site.results["coefficients"] == joint.results["coefficients"] for site in sites)
    with (
        tacita.Server(joint.model, key="hub.key", allow="a.pub") as server,
        tacita.Client(server.address, server_key="hub.pub", key="a.key") as client,
    ):
        answers = np.ravel(client.predict(patients))
    *intercept, age, arm = estimates(joint)
    formula = sum(intercept) + age * patients["age"] + arm * (patients["arm"] == "b")
    np.testing.assert_allclose(answers if kind == "cox" else np.log(answers), formula, atol=1e-3)


def test_a_summary_has_no_model_and_a_dry_run_shows_the_sites_own(patients, pool):
    write_job("summary", "", "abc")
    patients[:30].to_csv("own.csv", index=False)
    line = "join job.toml --data own.csv --key a.key --state a --server 127.0.0.1:1 --dry-run"
    own = patients["age"][:30]
    assert f"{own.mean():.1f} ({own.std():.1f})" in command(*line.split()).stdout
    joint, _ = federate(pool, [patients[:30], patients[30:120], patients[120:]])
    assert joint.model is None
    assert joint.results["columns"][0]["median"] == pytest.approx(patients["age"].median(), 1e-5)
