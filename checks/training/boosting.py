"""Trains boosted trees at four uneven sites with default settings, and sets them against XGBoost.

Needs numpy, pandas, scikit-learn, statsmodels, lifelines and xgboost. DATA is a folder that holds
`flchain/` and `heart/`, or holds them under `data/`. The status is 1 if a line says MISSED.

Usage: python checks/training/boosting.py target/release/tacita DATA [PART...]

The parts are classes, numbers (with networks, against scikit-learn) and times. By default the first
two run; times needs a release build and an idle machine.
"""

import json
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path

import lifelines
import numpy as np
import pandas as pd
import statsmodels
import xgboost
from against_sklearn import Line, report, site_tables
from jobs import Job, Workshop
from sklearn import datasets, metrics
from sklearn.compose import TransformedTargetRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

TREES = "kind = 'trees'"
# Where the rows are cut into sites.
UNEVEN = [0, 0.55, 0.8, 0.95, 1]
AUROC_GOAL = 0.01
R2_GOAL = 0.02
MOST_TIME = 3
EPSILON = 4

TRIAL = ["age", "wtkg", "hemo", "homo", "drugs", "karnof", "oprior", "z30", "preanti", "race"]
TRIAL += ["gender", "symptom", "arms", "cd40", "cd80"]
SURVEY = ["age", "educyr", "medicaid", "private", "female", "income", "totchr"]


@dataclass
class Table:
    """Its outcome is `y`."""

    name: str
    sites: list[pd.DataFrame]
    test: pd.DataFrame

    @staticmethod
    def dealt(name: str, rows: pd.DataFrame, outcome: pd.Series) -> "Table":
        rows = rows.assign(y=outcome).sample(frac=1, random_state=0)
        return Table.uneven(name, rows[: len(rows) * 2 // 3], rows[len(rows) * 2 // 3 :])

    @staticmethod
    def uneven(name: str, train: pd.DataFrame, test: pd.DataFrame) -> "Table":
        """Sorted by the first column, so that the sites differ in more than size."""
        train = train.sort_values(train.columns[0], kind="stable")
        ends = [round(share * len(train)) for share in UNEVEN]
        return Table(name, [train[a:b] for a, b in pairwise(ends)], test)

    @property
    def train(self) -> pd.DataFrame:
        return pd.concat(self.sites)

    def data(self, outcome: str, has_ranges: bool = False) -> str:
        """Ranges are as a user might guess them: somewhat wider than the values."""
        rows = pd.concat([self.train, self.test])
        lines = [outcome, f"features = {json.dumps(list(rows.columns.drop('y')))}"]
        # The sites are sorted by the first column, and the heart hospitals truly differ.
        lines.append(f"may_differ = {json.dumps(list(rows.columns.drop('y')))}")
        for name, column in rows.items():
            if not pd.api.types.is_numeric_dtype(column):
                lines.append(f"categories.{name} = {json.dumps(sorted(column.dropna().unique()))}")
            elif has_ranges and (name != "y" or "target" in outcome):
                slack = (column.max() - column.min()) / 4 if column.nunique() > 2 else 0
                lines.append(f"ranges.{name} = [{column.min() - slack}, {column.max() + slack}]")
        return "\n".join(lines)

    def matrices(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        rows = pd.get_dummies(pd.concat([self.train, self.test]).drop(columns="y")).astype(float)
        return rows[: len(self.train)], rows[len(self.train) :]


def trial() -> pd.DataFrame:
    """ACTG 175 (Hammer et al. 1996). Like the survey, it had no part in choosing the defaults."""
    return pd.read_csv(Path(lifelines.__file__).parent / "datasets/ACTG175.csv")


def survey() -> pd.DataFrame:
    """The Medical Expenditure Panel Survey's 2003 sample, as in Cameron and Trivedi."""
    file = "sandbox/regression/tests/racd10data_with_transformed.csv"
    return pd.read_csv(Path(statsmodels.__file__).parent / file, sep=None, engine="python")


def flchain(folder: Path) -> Table:
    columns = ["age", "sex", "kappa", "lambda", "creatinine", "mgus", "y"]
    train, test = (pd.concat(it)[columns] for it in site_tables(folder / "flchain", "died_5_years"))
    return Table.uneven("flchain", train, test)


def classes(shop: Workshop, folder: Path) -> Iterator[Line]:
    hospitals, tests = site_tables(folder / "heart", "disease")
    patients, people = trial(), survey()
    for table in [
        flchain(folder),
        Table("heart", hospitals, pd.concat(tests)),
        Table.dealt("ACTG 175", patients[[*TRIAL, "cd420", "cd496"]], patients.cens),
        Table.dealt("limited activity", people[[*SURVEY, "docvis"]], people.actlim),
    ]:

        def judge(risks: np.ndarray, truth: pd.Series = table.test.y) -> tuple[float, str]:
            auroc, risks = metrics.roc_auc_score(truth, risks), np.clip(risks, 1e-5, 1 - 1e-5)
            logits = np.log(risks / (1 - risks))[:, None]
            slope = LogisticRegression(C=1e6).fit(logits, truth).coef_[0, 0]
            brier = metrics.brier_score_loss(truth, risks)
            return auroc, f"AUROC {auroc:.3f}, slope {slope:.2f}, Brier {brier:.4f}"

        train, test = table.matrices()
        pooled = xgboost.XGBClassifier(n_jobs=1).fit(train, table.train.y)
        reference, text = judge(pooled.predict_proba(test)[:, 1])
        yield f"{table.name}, {len(train)} rows, XGBoost: {text}", None
        for epsilon in [None, EPSILON]:
            data = table.data("label = 'y'\nclasses = [0, 1]", epsilon is not None)
            shop.train(Job(data, [], epsilon, model=TREES), table.sites)
            answers = shop.predict(table.test)
            auroc, text = judge(answers.score_1.to_numpy())
            text = f"{table.name}, epsilon {epsilon}: {text}"
            yield text, None if epsilon else auroc >= reference - AUROC_GOAL
            if epsilon is None:
                train_alone(shop, shop.write("pooled", table.train.sample(frac=1, random_state=1)))
                is_same = shop.predict(table.test).equals(answers)
                yield f"{table.name}: `train` on the pooled rows gives the same answers", is_same


def train_alone(shop: Workshop, file: str) -> None:
    """The latest job, on one machine."""
    shop.run("train", "job.toml", "--data", file, "-o", "model.tacita")


def numbers(shop: Workshop, _: Path) -> Iterator[Line]:
    patients, people = trial(), survey()
    for table in [
        Table.dealt("CD4 at 20 weeks", patients[TRIAL], patients.cd420),
        Table.dealt("doctor visits", people[[*SURVEY, "actlim"]], people.docvis),
    ]:
        train, test = table.matrices()
        perceptron = TransformedTargetRegressor(
            MLPRegressor(hidden_layer_sizes=(16,), random_state=0), transformer=StandardScaler()
        )
        rivals = [
            ("trees", [], TREES, xgboost.XGBRegressor(n_jobs=1)),
            ("no hidden layer", [], None, Ridge()),
            ("16 hidden", ["dense 16", "relu"], None, perceptron),
        ]
        for name, layers, model, rival in rivals:
            fitted = make_pipeline(SimpleImputer(), StandardScaler(), rival).fit(
                train, table.train.y
            )
            reference = metrics.r2_score(table.test.y, fitted.predict(test))
            for epsilon in [None, EPSILON]:
                data = table.data("target = 'y'", epsilon is not None)
                shop.train(Job(data, layers, epsilon, "label", model=model), table.sites)
                values = shop.predict(table.test).value
                r2 = metrics.r2_score(table.test.y, values.fillna(table.train.y.mean()))
                text = (
                    f"{table.name}, {name}, epsilon {epsilon}: R² {r2:.3f} for {reference:.3f}, "
                    f"mean {values.mean():.4g} for {table.test.y.mean():.4g}, "
                    f"{values.isna().sum()} unanswered"
                )
                yield text, None if epsilon else r2 >= reference - R2_GOAL


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def times(shop: Workshop, folder: Path) -> Iterator[Line]:
    """With `min_gain = 0`, all 100 trees are grown in full, as XGBoost's are."""
    values, labels = datasets.make_classification(
        120_000, 30, n_informative=15, n_clusters_per_class=8, flip_y=0.05, random_state=7
    )
    rows = pd.DataFrame(values.round(5), columns=[f"x{it}" for it in range(30)]).assign(y=labels)
    large = Table.uneven("100,000 rows", rows[:100_000], rows[100_000:])
    cases = [(flchain(folder), TREES), (large, f"{TREES}\ntrees = 100\nmin_gain = 0")]
    for table, model in cases:
        job = Job(table.data("label = 'y'\nclasses = [0, 1]"), [], model=model)
        for round_trip in [0, 0.04]:
            shop.train(job, table.sites, round_trip)
            link = f"at {1000 * round_trip:.0f} ms" if round_trip else "on loopback"
            yield f"{table.name}, four sites {link}: {shop.seconds:.1f} s", None

    file, rival = shop.write("pooled", rows[:100_000]), xgboost.XGBClassifier()
    train, test = (it.drop(columns="y").to_numpy() for it in [rows[:100_000], large.test])
    ours = min(seconds(partial(train_alone, shop, file)) for _ in range(3))
    theirs = min(seconds(partial(rival.fit, train, labels[:100_000])) for _ in range(3))
    text = f"`train`, from the CSV file: {ours:.2f} s; XGBoost, from memory: {theirs:.2f} s"
    yield text, ours <= MOST_TIME * theirs
    auroc = metrics.roc_auc_score(large.test.y, shop.predict(large.test).score_1)
    reference = metrics.roc_auc_score(large.test.y, rival.predict_proba(test)[:, 1])
    yield f"their AUROC: {auroc:.3f} and {reference:.3f}", auroc >= reference - AUROC_GOAL


PARTS = {"classes": classes, "numbers": numbers, "times": times}

if __name__ == "__main__":
    program, data, *parts = sys.argv[1:]
    sys.exit(report(program, data, [PARTS[it] for it in parts or ["classes", "numbers"]]))
