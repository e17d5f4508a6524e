"""Trains networks at four sites with default settings, and sets them against scikit-learn.

Needs numpy, pandas, scikit-learn and statsmodels. DATA is a folder that holds `flchain/`, `heart/`
and `mnist/`, or holds them under `data/`. The status is 1 if a line says MISSED.

Usage: python checks/training/against_sklearn.py target/release/tacita DATA [PART...]

The parts are flchain, tables, heart, mnist and private-mnist; by default all run.
"""

import sys
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels
from jobs import Job, Workshop
from sklearn import datasets
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

NETWORKS = [[], ["dense 16", "relu"]]
# For each epsilon: how far the mean risk may be from the observed, and AUROC below scikit-learn's.
GOALS = {None: (0.1, 0.01), 4: (0.2, 0.04)}
MOST_COST = 1.3
SITES = 4

FLCHAIN = """features = ['age', 'sex', 'kappa', 'lambda', 'creatinine', 'mgus']
categories = { sex = ['F', 'M'], mgus = ['no', 'yes'] }
ranges = { age = [50, 105], kappa = [0, 25], lambda = [0, 30], creatinine = [0, 12] }"""
HEART = {"age": [20, 90], "trestbps": [0, 220], "chol": [0, 650], "thalach": [50, 220]}
HEART |= {"oldpeak": [-3, 7]}

# A line to print, and whether it meets its goal. None where there is none.
Line = tuple[str, bool | None]


def described(ranges: dict[str, list[float]]) -> str:
    pairs = ", ".join(f"{name} = {ends}" for name, ends in ranges.items())
    return f"features = {list(ranges)}\nranges = {{ {pairs} }}"


def binary(data: str) -> str:
    return f"label = 'y'\nclasses = [0, 1]\n{data}"


def reference_auroc(train: pd.DataFrame, test: pd.DataFrame, layers: list[str]) -> float:
    """Logistic regression's, or with hidden layers the better of that and a perceptron's."""
    rows = pd.get_dummies(pd.concat([train, test]).drop(columns="y"), drop_first=True).astype(float)
    models = [LogisticRegression(max_iter=1000)]
    models += [MLPClassifier((16,), random_state=0)] if layers else []
    pipelines = (make_pipeline(SimpleImputer(), StandardScaler(), model) for model in models)
    fitted = (pipeline.fit(rows[: len(train)], train.y) for pipeline in pipelines)
    return max(roc_auc_score(test.y, it.predict_proba(rows[len(train) :])[:, 1]) for it in fitted)


def risks(
    shop: Workshop, name: str, data: str, sites: list[pd.DataFrame], test: pd.DataFrame
) -> Iterator[Line]:
    train = pd.concat(sites)
    for layers in NETWORKS:
        reference = reference_auroc(train, test, layers)
        for epsilon, (risk_goal, auroc_goal) in GOALS.items():
            shop.train(Job(binary(data), layers, epsilon), sites)
            risk, scores = shop.predict(train).score_1.mean(), shop.predict(test).score_1
            answered = scores.notna().to_numpy()
            auroc = roc_auc_score(test.y[answered], scores[answered])
            text = (
                f"{name}, {len(train)} rows, {layers}, epsilon {epsilon}: "
                f"risk {risk:.2%} for {train.y.mean():.2%} "
                f"(test rows {scores.mean():.2%} for {test.y.mean():.2%}), "
                f"AUROC {auroc:.3f} for {reference:.3f}, {(~answered).sum()} unanswered"
            )
            is_calibrated = abs(risk / train.y.mean() - 1) <= risk_goal
            yield text, is_calibrated and auroc >= reference - auroc_goal


def site_tables(folder: Path, outcome: str) -> Iterator[list[pd.DataFrame]]:
    """Each site's training rows, and then each one's test rows, with the outcome as `y`."""
    for part in ["train", "test"]:
        files = sorted(folder.glob(f"*_{part}.csv"))
        yield [pd.read_csv(file).rename(columns={outcome: "y"}) for file in files]


def flchain(shop: Workshop, folder: Path) -> Iterator[Line]:
    columns = ["age", "sex", "kappa", "lambda", "creatinine", "mgus", "y"]
    for outcome in ["died_200_days", "died_5_years"]:
        parts = site_tables(folder / "flchain", outcome)
        sites, tests = ([table[columns] for table in part] for part in parts)
        yield from risks(shop, outcome, FLCHAIN, sites, pd.concat(tests))


def public_tables() -> Iterator[tuple[str, pd.DataFrame, pd.Series]]:
    """None of these outcomes had a part in choosing the defaults."""

    def read(file: str) -> pd.DataFrame:
        return pd.read_csv(Path(statsmodels.__file__).parent / file, sep=None, engine="python")

    rows = read("treatment/tests/results/cataneo2.csv")
    columns = ["mage", "medu", "fage", "nprenatal", "mbsmoke_", "mmarried_", "fbaby_", "mrace"]
    yield "low birth weight", rows[columns], rows.bweight < 2500
    rows = read("sandbox/regression/tests/racd10data_with_transformed.csv")
    columns = ["age", "educyr", "medicaid", "private", "female", "income", "totchr", "docvis"]
    yield "limited activity", rows[columns], rows.actlim
    rows = read("datasets/randhie/randhie.csv")
    yield "over 20 visits", rows.drop(columns="mdvis"), rows.mdvis > 20
    rows = read("datasets/anes96/anes96.csv").rename(columns=lambda name: name.strip("'"))
    yield "vote", rows.drop(columns="vote"), rows.vote
    rows = read("datasets/modechoice/modechoice.csv")
    yield "travel mode", rows.drop(columns=["individual", "choice"]), rows.choice
    rows, target = datasets.load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    yield "diabetes", rows, target > target.median()


def tables(shop: Workshop, _: Path) -> Iterator[Line]:
    for name, rows, outcome in public_tables():
        # As a user might guess them: somewhat wider than the values.
        slack = ((rows.max() - rows.min()) / 4).where(rows.nunique() > 2, 0)
        ends = zip(rows.min() - slack, rows.max() + slack, strict=True)
        data = described({column: list(it) for column, it in zip(rows, ends, strict=True)})
        rows = rows.assign(y=outcome.astype(int)).sample(frac=1, random_state=0)
        train, test = rows[: len(rows) * 2 // 3], rows[len(rows) * 2 // 3 :]
        sites = [train[site::SITES] for site in range(SITES)]
        for text, is_met in risks(shop, name, data, sites, test):
            # The goals are flchain's, and some of these tables have a tenth of its rows.
            yield text + ("" if is_met else ", short of flchain's goal"), None


def heart(shop: Workshop, folder: Path) -> Iterator[Line]:
    sites, tests = site_tables(folder / "heart", "disease")
    test = pd.concat(tests, ignore_index=True)
    data = binary(described({name: HEART.get(name, [0, 1]) for name in test.columns[:-1]}))
    for layers in NETWORKS:
        for epsilon in GOALS:
            results = []
            for seed in range(5):
                shop.train(Job(data, layers, epsilon, seed=seed), sites)
                answers = shop.predict(test)
                chances = answers.score_1.fillna(0.5).clip(1e-4, 1 - 1e-4)
                logits = np.log(chances / (1 - chances)).to_frame()
                slope = LogisticRegression(C=1e6).fit(logits, test.y).coef_[0, 0]
                results.append([(answers.label == test.y).mean(), slope])
            accuracy, slope = np.mean(results, axis=0)
            text = f"heart, {layers}, epsilon {epsilon}, five seeds: accuracy {accuracy:.1%}"
            # Pooled logistic regression gets 79.5%, and the test rows are good to 2.5 points.
            yield f"{text}, calibration slope {slope:.2f}", accuracy >= 0.77
    shop.train(Job(data, NETWORKS[1]), sites)
    yield cost("heart", shop.cost_over_compiled(pd.concat(sites), "scores"))


def cost(name: str, ratio: float) -> Line:
    return f"{name}: a query costs {ratio:.2f} times the compiled network's", ratio <= MOST_COST


def digits(shop: Workshop, folder: Path, epsilon: float | None, goal: float) -> Iterator[Line]:
    train, test = (np.load(folder / f"mnist/{part}.npz") for part in ["train", "test"])
    images, labels = train["x"], train["y"]
    data = f"image = [1, 28, 28]\nclasses = {list(range(10))}"
    job = Job(data, ["dense 128", "relu"] * 2, epsilon, "label")
    shop.train(job, [(images[site::SITES], labels[site::SITES]) for site in range(SITES)])
    accuracy = (shop.predict((test["x"], test["y"])).label == test["y"]).mean()
    yield f"MNIST, epsilon {epsilon}: accuracy {accuracy:.2%}", accuracy >= goal
    if epsilon is None:
        yield cost("MNIST", shop.cost_over_compiled((images[:5000], labels[:5000]), "label"))


PARTS = {
    "flchain": flchain,
    "tables": tables,
    "heart": heart,
    "mnist": lambda shop, folder: digits(shop, folder, None, 0.979),
    "private-mnist": lambda shop, folder: digits(shop, folder, 4, 0.93),
}


def report(program: str, data: str, parts: list[Callable[[Workshop, Path], Iterator[Line]]]) -> int:
    """Prints the lines of each part, and gives the exit status."""
    warnings.simplefilter("ignore")
    folder = Path(data) / "data" if (Path(data) / "data").is_dir() else Path(data)
    shop, status = Workshop(Path(program)), 0
    for part in parts:
        for text, is_met in part(shop, folder):
            missed = is_met is not None and not is_met
            print(text + (": MISSED" if missed else ""), flush=True)
            status |= missed
    return status


if __name__ == "__main__":
    sys.exit(report(*sys.argv[1:3], [PARTS[part] for part in sys.argv[3:] or PARTS]))
