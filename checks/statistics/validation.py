"""Sets a federated job's AUROC and its interval beside DeLong's on the pooled test rows, and counts
how often the intervals of simulated studies cover the truth.

    python checks/statistics/validation.py TACITA SHARED [pooled] [coverage] [--studies N]

It prints each figure, and fails if any misses.
"""

import argparse
import json
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import statsmodels.api as sm
from against_references import Figure, Sites, design, label, unevenly
from numpy.typing import NDArray
from scipy.special import expit
from scipy.stats import binom, rankdata
from studies import Office, Study

TOLERANCE = 0.002
KEYS = ["auroc", "auroc_low", "auroc_high"]
RISKS = {"reveal": "scores"}


def delong(outcomes: NDArray[Any], scores: NDArray[Any]) -> NDArray[Any]:
    """The area and its interval, from midranks (Sun and Xu 2014)."""
    cases, ranks = outcomes == 1, rankdata(scores)
    above = (ranks[cases] - rankdata(scores[cases])) / (~cases).sum()
    below = (ranks[~cases] - rankdata(scores[~cases])) / cases.sum()
    error = np.sqrt(above.var(ddof=1) / len(above) + below.var(ddof=1) / len(below))
    return np.clip(above.mean() + np.array([0, -1.959964, 1.959964]) * error, 0, 1)


def held_out(rows: pd.DataFrame, by: str, share: float) -> tuple[Sites, Sites]:
    sites = unevenly(rows.reset_index(drop=True), by)
    tests = [site.sample(frac=share, random_state=0) for site in sites]
    return [site.drop(test.index) for site, test in zip(sites, tests, strict=True)], tests


def tables(shared: Path) -> Iterator[tuple[Study, Sites, Sites]]:
    def read(name: str) -> list[Sites]:
        parts = (sorted((shared / "data" / name).glob(f"*{it}.csv")) for it in ["train", "test"])
        return [list(map(pd.read_csv, files)) for files in parts]

    sites, tests = (unevenly(pd.concat(it, ignore_index=True), "age") for it in read("flchain"))
    columns = ["age", "sex", "kappa", "lambda"]
    study = Study("flchain", "logistic", label("died_5_years"), columns, {"sex": ["F", "M"]})
    yield study, sites, tests
    rare = replace(study, name="flchain, 2% with the outcome", outcome=label("died_200_days"))
    yield rare, sites, tests
    yield replace(study, name="flchain, 120 test rows"), sites, [test[:30] for test in tests]

    sites, tests = read("heart")
    yield Study("heart", "logistic", label("disease"), list(sites[0].columns[:-1])), sites, tests

    anes = sm.datasets.anes96.load_pandas().data.astype({"vote": int})
    study = Study("anes96", "logistic", label("vote"), ["selfLR", "age", "educ", "income"])
    yield study, *held_out(anes, "age", 0.25)

    fair = sm.datasets.fair.load_pandas().data
    fair["any"] = (fair["affairs"] > 0).astype(int)
    study = Study("fair", "logistic", label("any"), ["rate_marriage", "yrs_married", "religious"])
    yield study, *held_out(fair, "educ", 0.3)


def pooled(office: Office, shared: Path) -> Iterator[Figure]:
    for study, sites, tests in tables(shared):
        rows, test, outcome = pd.concat(sites), pd.concat(tests), study.outcome["label"]
        fit = sm.Logit(rows[outcome].to_numpy(), design(study, rows.reset_index())).fit(disp=False)
        network = {"layers": ["dense 8", "relu"]}
        kinds = [("logistic", {}), ("trees", RISKS), ("network", RISKS | network)]
        kinds += [("network", network)] if study.name == "heart" else []
        for kind, model in kinds if "," not in study.name or "120" in study.name else kinds[:2]:
            found = office.run(replace(study, kind=kind, model=model), sites, tests)["test"]
            if kind == "logistic":
                source, scores = "statsmodels", fit.predict(design(study, test.reset_index()))
                expected = delong(test[outcome].to_numpy(), scores.to_numpy())
            elif "reveal" in model:
                source, scores = "predict", office.predict(test)["score_1"]
                expected = delong(test[outcome].to_numpy(), scores.to_numpy())
            else:
                test.to_csv(office.folder / "pooled.csv", index=False)
                command = "evaluate model.tacita --data pooled.csv --json"
                source, printed = "evaluate", json.loads(office.finish(office.start(command)))
                expected = np.array([printed[0][key] for key in KEYS])
            error = np.abs(np.array([found[key] for key in KEYS]) - expected).max()
            figures = "{auroc:.4f} ({auroc_low:.4f} to {auroc_high:.4f})".format(**found)
            text = f"{study.name}, {kind}: {figures}, within {error:.5f} of {source}'s scores"
            yield text, error <= TOLERANCE and found["rows"] == len(test)


def simulate(rows: int, intercept: float, random: np.random.Generator) -> pd.DataFrame:
    table = pd.DataFrame(random.normal(size=(rows, 2)).clip(-3, 3).round(3), columns=["a", "b"])
    risks = expit(intercept + 1.2 * table["a"] - 0.6 * table["b"])
    return table.assign(y=(random.random(rows) < risks).astype(int))


def coverage(office: Office, studies: int) -> Iterator[Figure]:
    """The truth is each study's own model on 100,000 further rows. Noise may leave out one in ten."""
    random, ranges = np.random.default_rng(0), {"a": [-3.0, 3.0], "b": [-3.0, 3.0]}
    for rows, intercept, epsilon in [(400, -0.5, None), (600, -0.5, 4.0), (5000, -3.0, 1.0)]:
        study = Study("", "logistic", label("y"), ["a", "b"], ranges=ranges, epsilon=epsilon)
        everyone = simulate(100_000, intercept, random)
        terms, outcomes = design(study, everyone).to_numpy(), everyone["y"].to_numpy()
        covered: dict[str, list[bool]] = {"auroc": [], "brier": []}
        for _ in range(studies):
            training, test = (simulate(count, intercept, random) for count in [3000, rows])
            results = office.run(study, [training], [test])
            risks = expit(terms @ [it["estimate"] for it in results["coefficients"]])
            found, truths = (
                results["test"],
                [delong(outcomes, risks)[0], np.mean((risks - outcomes) ** 2)],
            )
            for key, truth in zip(covered, truths, strict=True):
                if key in found:
                    covered[key].append(found[f"{key}_low"] <= truth <= found[f"{key}_high"])
        case = f"{rows} test rows, {outcomes.mean():.0%} with the outcome, epsilon {epsilon}"
        for key, given in covered.items():
            least, most = binom.interval(0.999, len(given), 0.95)
            text = f"{case}: {key} given in {len(given)} of {studies}, covering in {sum(given)}"
            yield text, least <= sum(given) <= most and len(given) >= 0.9 * studies


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tacita", type=Path)
    parser.add_argument("shared", type=Path)
    parser.add_argument("parts", nargs="*", default=["pooled", "coverage"])
    parser.add_argument("--studies", type=int, default=200)
    arguments = parser.parse_args()
    office, misses = Office(arguments.tacita), 0
    parts = {
        "pooled": pooled(office, arguments.shared),
        "coverage": coverage(office, arguments.studies),
    }
    for part in arguments.parts:
        for text, passes in parts[part]:
            print(text + ("" if passes else ": MISSED"), flush=True)
            misses += not passes
    return min(misses, 1)


if __name__ == "__main__":
    sys.exit(main())
