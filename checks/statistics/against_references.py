"""Sets federated statistics beside statsmodels, lifelines and pandas on the pooled rows, and counts
how often the intervals of simulated studies cover the truth.

    python checks/statistics/against_references.py TACITA SHARED [estimates] [coverage] [--studies N]

It prints each figure, and fails if any misses.
"""

import argparse
import sys
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import statsmodels.api as sm
from lifelines import CoxPHFitter, KaplanMeierFitter
from lifelines.datasets import load_gbsg2, load_rossi
from lifelines.statistics import multivariate_logrank_test
from scipy.stats import binom
from studies import Office, Study

# What is measured, with its value and whether that passes.
Figure = tuple[str, bool]
Sites = list[pd.DataFrame]


def unevenly(rows: pd.DataFrame, by: str) -> Sites:
    """Four sites of 5% to 55% of the rows, which differ in a column."""
    key = rows[by].rank() / len(rows) + np.random.default_rng(0).random(len(rows))
    ordered, ends = rows.iloc[np.argsort(key.to_numpy())], np.array([0, 0.05, 0.2, 0.45, 1])
    cuts = (ends * len(rows)).astype(int)
    return [ordered.iloc[start:end] for start, end in pairwise(cuts)]


def label(name: str) -> dict[str, Any]:
    return {"label": name, "classes": ["0", "1"]}


def public_studies(shared: Path) -> Iterator[tuple[Study, Sites]]:
    risks = {"reveal": "scores"}
    files = sorted((shared / "data/flchain").glob("*_train.csv"))
    flchain = pd.concat(map(pd.read_csv, files), ignore_index=True)
    sites, sex = unevenly(flchain, "age"), {"sex": ["F", "M"]}
    columns = ["age", "sex", "kappa", "lambda", "creatinine", "mgus"]
    both, times = sex | {"mgus": ["no", "yes"]}, {"time": "days", "event": "died"}
    yield Study("flchain", "logistic", label("died_5_years"), columns, both, model=risks), sites
    yield Study("flchain", "cox", times, columns, both), sites
    yield Study("flchain", "linear", {"target": "creatinine"}, columns[:4], sex), sites

    sites = list(map(pd.read_csv, sorted((shared / "data/heart").glob("*_train.csv"))))
    columns = list(sites[0].columns[:-1])
    yield Study("heart", "logistic", label("disease"), columns, model=risks), sites
    yield Study("heart", "linear", {"target": "thalach"}, ["age", "sex", "disease"]), sites

    randhie = sm.datasets.randhie.load_pandas().data
    columns = [name for name in randhie.columns if name != "mdvis"]
    yield Study("randhie", "poisson", {"target": "mdvis"}, columns), unevenly(randhie, "hlthg")

    rossi = load_rossi()
    columns = ["fin", "age", "race", "wexp", "mar", "paro", "prio"]
    times = {"time": "week", "event": "arrest"}
    yield Study("rossi", "cox", times, columns, {"fin": ["0", "1"]}), unevenly(rossi, "age")

    gbsg = load_gbsg2()
    grades = {"tgrade": ["I", "II", "III"], "horTh": ["no", "yes"]}
    columns = ["tgrade", "horTh", "age", "tsize", "pnodes", "progrec"]
    times = {"time": "time", "event": "cens"}
    yield Study("gbsg2", "cox", times, columns, grades), unevenly(gbsg, "age")


def design(study: Study, rows: pd.DataFrame) -> pd.DataFrame:
    terms = {} if study.kind == "cox" else {"intercept": pd.Series(1.0, rows.index)}
    for name in study.features:
        if name in study.categories:
            terms |= {
                f"{name}={it}": rows[name].astype(str) == it for it in study.categories[name][1:]
            }
        else:
            terms[name] = rows[name]
    return pd.DataFrame(terms).astype(float)


def reference(study: Study, rows: pd.DataFrame) -> pd.DataFrame:
    """Each term's estimate, standard error, interval and p-value."""
    terms, names = design(study, rows), ["estimate", "standard_error", "low", "high", "p"]
    if study.kind == "cox":
        time, event = study.outcome["time"], study.outcome["event"]
        fitter, exactly = CoxPHFitter(), {"precision": 1e-12, "r_precision": 1e-15}
        fitter.fit(
            terms.join(rows[[time, event, "site"]]), time, event, strata="site", fit_options=exactly
        )
        theirs = ["coef", "se(coef)", "coef lower 95%", "coef upper 95%", "p"]
        return fitter.summary[theirs].set_axis(names, axis=1)
    model = {"logistic": sm.Logit, "linear": sm.OLS, "poisson": sm.Poisson}[study.kind]
    fit = model(rows[next(iter(study.outcome.values()))].astype(float), terms).fit(disp=False)
    return pd.concat([fit.params, fit.bse, fit.conf_int(), fit.pvalues], axis=1).set_axis(
        names, axis=1
    )


def served_error(office: Office, study: Study, rows: pd.DataFrame, estimates: pd.Series) -> Figure:
    """On the rows themselves, and on each column's values shuffled apart from the others'."""
    random, rows = np.random.default_rng(0), rows[study.features]
    rows = pd.concat([rows, rows.apply(lambda it: random.permutation(it))], ignore_index=True)
    answers, formula = office.predict(rows), design(study, rows) @ estimates
    if study.kind == "linear":
        error = (answers["value"] - formula).abs().max() / formula.std()
        return f"served values within {error:.1e} of their deviation", error < 2e-3
    if study.kind == "cox":
        error = (answers["value"] - formula).abs().max()
        return f"served log hazard ratios within {error:.1e}", error < 2e-3
    if study.kind == "logistic":
        error = (answers["score_1"] * (1 + np.exp(-formula)) - 1).abs().max()
    else:
        error = (answers["value"] / np.exp(formula) - 1).abs().max()
    return f"served risks or rates within {error:.1e} of themselves", error < 2e-3


def table_error(results: dict[str, Any], rows: pd.DataFrame) -> Figure:
    errors = []
    for place, column in enumerate(results["columns"]):
        if column["mean"] is None:
            continue
        cells = rows[column["name"]]
        theirs = {"present": cells.count(), "mean": cells.mean(), "deviation": cells.std()}
        if column["present"] is not None:
            theirs |= {"lower_quartile": cells.quantile(0.25), "median": cells.median()}
        # Hidden gaps have the moments rounded, by up to half a step of 1.25 standard errors.
        groups = [results, *results["groups"]]
        is_rounded = any(it["columns"][place]["missing"] is None for it in groups)
        rounding = 0.625 / np.sqrt(cells.count() - 4) if is_rounded else 0
        for key in (it for it in theirs if column[it] is not None):
            error = abs(column[key] - theirs[key]) / cells.std()
            errors.append(max(error - rounding, 0) if key in ("mean", "deviation") else error)
    text = f"{len(errors)} figures of Table 1 within {max(errors):.1e} SD and their rounding"
    return text, max(errors) < 1e-4


def curve_error(study: Study, results: dict[str, Any], rows: pd.DataFrame) -> Figure:
    times, events, errors = rows[study.outcome["time"]], rows[study.outcome["event"]], []
    for curve in results["survival"]["curves"]:
        name, category = curve["group"].split("=")
        own, points = rows[name].astype(str) == category, pd.DataFrame(curve["points"])
        theirs = KaplanMeierFitter().fit(times[own], events[own]).predict(points["time"])
        width = (points["high"] - points["low"]).to_numpy() / 3.92
        errors += list(np.abs(points["survival"].to_numpy() - theirs)[width > 0] / width[width > 0])
    # A quarter for the grid, and half a step of 2.5 events, each at most 1/sqrt(5) standard errors.
    most = 0.25 + 1.25 / np.sqrt(5)
    return f"{len(errors)} points of the curves within {max(errors):.2f} SE", max(errors) < most


def estimates(office: Office, shared: Path) -> Iterator[Figure]:
    for study, sites in public_studies(shared):
        results = office.run(replace(study, model=study.model | {"summary": True}), sites)
        rows = pd.concat([it.assign(site=n) for n, it in enumerate(sites)], ignore_index=True)
        rows = rows.dropna(subset=next(iter(study.outcome.values())))
        whole = rows.dropna(subset=study.features)
        ours, theirs = (
            pd.DataFrame(results["coefficients"]).set_index("term"),
            reference(study, whole),
        )
        assert list(ours.index) == list(theirs.index) and ours.notna().all(axis=None)
        errors = (ours - theirs).abs()
        error = errors.drop(columns="p").div(theirs["standard_error"], axis=0).max().max()
        figures = [
            (f"estimates, errors and intervals within {error:.1e} SE", error < 1e-3),
            (f"p-values within {errors['p'].max():.1e}", errors["p"].max() < 1e-3),
            served_error(office, study, whole, ours["estimate"]),
            table_error(results, rows),
        ]
        if study.kind == "cox":
            figures.append(curve_error(study, results, rows))
            # lifelines does not stratify this test, so it is compared on one site.
            test = office.run(study, [rows])["survival"]["log_rank"]["statistic"]
            time, event, group = *study.outcome.values(), next(iter(study.categories))
            expected = multivariate_logrank_test(
                rows[time], rows[group], rows[event]
            ).test_statistic
            figures.append(
                (f"log-rank {test:.4f} against {expected:.4f}", abs(test - expected) < 1e-6)
            )
        yield from ((f"{study.name}, {study.kind}: {text}", passes) for text, passes in figures)


TRUTH = pd.Series({"intercept": -3.0, "age": 0.03, "marker": 0.2, "smokes": 0.5, "arm=b": -0.4})
RANGES: dict[str, list[float]] = {"age": [18, 100], "marker": [0, 12], "smokes": [0, 1]}
# The outcome's keys and range.
OUTCOMES: dict[str, tuple[dict[str, Any], list[float] | None]] = {
    "logistic": (label("y"), None),
    "linear": ({"target": "y"}, [-10, 10]),
    "poisson": ({"target": "y"}, [0, 30]),
    "cox": ({"time": "y", "event": "event"}, None),
    "summary": ({"time": "y", "event": "event"}, [0, 10]),
}


def simulated(study: Study, count: int, random: np.random.Generator) -> pd.DataFrame:
    age = random.uniform(35, 85, count)
    rows = pd.DataFrame({"age": age, "marker": random.gamma(4, age / 160)}).round(2)
    rows["smokes"], rows["arm"] = random.binomial(1, 0.25, count), random.choice(["a", "b"], count)
    predictor = design(replace(study, kind="linear"), rows) @ TRUTH
    if study.kind == "logistic":
        return rows.assign(y=random.binomial(1, 1 / (1 + np.exp(-predictor))))
    if study.kind == "linear":
        return rows.assign(y=(predictor + random.standard_t(8, count)).round(3))
    if study.kind == "poisson":
        return rows.assign(y=random.poisson(np.exp(predictor)))
    # In a summary, the arms do not differ.
    failing = random.exponential(np.exp(-predictor) if study.kind == "cox" else 5, count)
    leaving = random.uniform(0, 10, count)
    return rows.assign(y=np.minimum(failing, leaving).round(3), event=1 * (failing < leaving))


def covers(study: Study, results: dict[str, Any]) -> dict[str, bool]:
    if study.kind != "summary":
        terms = results["coefficients"]
        return {it["term"]: it["low"] <= TRUTH[it["term"]] <= it["high"] for it in terms}
    age, survival = results["columns"][0], results["survival"]
    point = next(it for it in survival["curves"][0]["points"] if it["time"] >= 3)
    return {
        "mean": abs(age["mean"] - 60) <= 1.96 * age["standard_error"],
        "survival": point["low"] <= np.exp(-point["time"] / 5) <= point["high"],
        "log-rank": survival["log_rank"]["p"] >= 0.05,
    }


def coverage(office: Office, studies: int) -> Iterator[Figure]:
    # Where coverage is truly 95%, a share falls outside these once in 5,000 times.
    least, most = binom.interval(0.9998, studies, 0.95)
    for kind, (outcome, ends) in OUTCOMES.items():
        for epsilon, count in [(None, 500), (4.0, 2000), (1.0, 5000)][: 1 if kind == "cox" else 3]:
            ranges = RANGES | ({"y": ends} if ends else {})
            # An exact study would refuse the rare simulated value that lies outside them.
            ranges = ranges if epsilon else {}
            study = Study(kind, kind, outcome, [*RANGES, "arm"], {"arm": ["a", "b"]}, ranges)
            study, random = replace(study, epsilon=epsilon), np.random.default_rng(count)
            results = [office.run(study, [simulated(study, count, random)]) for _ in range(studies)]
            hits = pd.DataFrame([covers(study, it) for it in results]).sum()
            each = ", ".join(f"{name} {hit / studies:.1%}" for name, hit in hits.items())
            text = f"{kind}, {count} rows, epsilon {epsilon}: {hits.mean() / studies:.1%} ({each})"
            if epsilon and kind != "summary":
                rows = simulated(study, count, random)
                errors = pd.DataFrame(
                    office.run(replace(study, epsilon=None, ranges={}), [rows])["coefficients"]
                )
                noisy = np.median(
                    [[it["standard_error"] for it in run["coefficients"]] for run in results], 0
                )
                text += (
                    f"; {np.mean(noisy / errors['standard_error']):.1f} times as wide as without"
                )
            yield text, hits.min() >= least and hits.mean() < most


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tacita", type=Path)
    parser.add_argument("shared", type=Path)
    parser.add_argument("parts", nargs="*", default=["estimates", "coverage"])
    parser.add_argument("--studies", type=int, default=200)
    arguments = parser.parse_args()
    office, misses = Office(arguments.tacita), 0
    parts = {
        "estimates": estimates(office, arguments.shared),
        "coverage": coverage(office, arguments.studies),
    }
    for text, passes in (figure for part in arguments.parts for figure in parts[part]):
        print(text if passes else f"{text}  MISSED", flush=True)
        misses += not passes
    sys.exit(misses > 0)


if __name__ == "__main__":
    main()
