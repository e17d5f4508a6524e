"""Pipelines and trees against their own libraries, on the heart, cancer and flchain tables.

    python checks/pipelines.py TACITA SHARED [WORD]

It needs the tacita package, scikit-learn, xgboost, lightgbm, skl2onnx and onnxruntime. Each model is
compiled on a table's training rows, and compared on all rows. With WORD, only lines that hold it run.
"""

import io
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from skl2onnx import to_onnx
from sklearn import ensemble, linear_model, preprocessing, tree
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from xgboost import XGBClassifier, XGBRegressor

import tacita

TOLERANCE, TIE, PRIVATE_ROWS = 0.002, 1e-4, 3
# How near a step of an isotonic file a row's score is a tie: a forest's, and a linear model's.
FOREST_STEP, LINEAR_STEP = 2e-7, 1e-5
ENGINES: tuple[Any, ...] = ("auto", "hybrid", "boolean", "lattice", "ripple", "prefix")
HEART = "age sex cp trestbps chol fbs restecg thalach exang oldpeak slope ca thal grade"
# A name, the features, two classes, three classes, a value, and which rows are for training.
Table = tuple[str, Any, Any, Any, Any, Any]


def tables(data: Path) -> Iterator[Table]:
    files = sorted((data / "heart/raw").glob("*.data"))
    parts = [pd.read_csv(it, names=HEART.split(), na_values="?") for it in files]
    heart = pd.concat(parts, ignore_index=True)
    heart["cp"] = heart.cp.map({1: "typical", 2: "atypical", 3: "other", 4: "none"})
    heart["thal"] = heart.thal.map({3: "normal", 6: "fixed", 7: "reversible"})
    grade = heart.pop("grade")
    yield "heart", heart, np.sign(grade), grade.clip(0, 2), grade * 1.0, heart.index % 3 > 0

    def joined(folder: str) -> tuple[Any, Any]:
        files = sorted((data / folder).glob("*.csv"))
        parts = [pd.read_csv(it).assign(is_training="train" in it.name) for it in files]
        whole = pd.concat(parts, ignore_index=True)
        return whole, whole.pop("is_training").to_numpy()

    cancer, is_training = joined("cancer")
    two, size = (cancer.pop("diagnosis") == "malignant") * 1, cancer.pop(cancer.columns[0])
    yield "cancer", cancer, two, two + (size > size.median()), size, is_training
    rows, is_training = joined("flchain")
    features = rows[["age", "sex", "kappa", "lambda", "creatinine", "mgus"]].copy()
    features["sex"] = features.sex.astype(str).radd("sex ")
    yield "flchain", features, rows.died, rows.died + rows.died_5_years, rows.days, is_training


def models(frame: Any, is_for_onnx: bool) -> Iterator[tuple[str, Any, int]]:
    """Each with its number of classes, or 0. skl2onnx takes fewer options, and "" for a gap in text."""
    texts = [name for name in frame if frame[name].dtype.kind == "O"]
    numbers = [name for name in frame if name not in texts]
    gap = "" if is_for_onnx else np.nan

    def prepared(last: Any, *steps: Any, encoder: Any = None, some: int | None = None) -> Any:
        imputer = SimpleImputer(strategy="median", add_indicator=not is_for_onnx and not some)
        filled = SimpleImputer(missing_values=gap, strategy="most_frequent")
        encoder = encoder or preprocessing.OneHotEncoder(handle_unknown="ignore")
        scaled = make_pipeline(imputer, *(steps or [preprocessing.StandardScaler()]))
        parts = [(scaled, numbers[:some]), (make_pipeline(filled, encoder), texts)]
        return make_pipeline(make_column_transformer(*parts[: 1 + bool(texts)]), last)

    logistic = linear_model.LogisticRegression(max_iter=500)
    forest = ensemble.RandomForestClassifier(12, max_depth=6, random_state=0)
    boosted = ensemble.GradientBoostingClassifier(n_estimators=15, random_state=0)
    bins = preprocessing.KBinsDiscretizer(5, encode="onehot-dense")
    square = [preprocessing.StandardScaler(), preprocessing.PolynomialFeatures(2)]
    members = [("linear", logistic), ("forest", forest), ("boosted", boosted)]
    yield "logistic", prepared(logistic), 2
    dropped = preprocessing.OneHotEncoder(drop="first")
    yield "robust, dropped", prepared(logistic, preprocessing.RobustScaler(), encoder=dropped), 3
    ordinal = preprocessing.OrdinalEncoder()
    yield "min-max, ordinal", prepared(logistic, preprocessing.MinMaxScaler(), encoder=ordinal), 2
    yield "ridge", prepared(linear_model.Ridge(), preprocessing.MaxAbsScaler()), 0
    yield "bins", prepared(logistic, bins, some=5), 2
    yield "polynomial", prepared(logistic, *square, some=5), 2
    yield "one-vs-rest", prepared(OneVsRestClassifier(logistic)), 3
    for kind in ("hard", "soft"):
        vote = ensemble.VotingClassifier(members, voting=kind, flatten_transform=False)
        yield f"{kind} voting", prepared(vote), 2
    for kind in ("sigmoid", "isotonic"):
        yield f"{kind} calibration", prepared(CalibratedClassifierCV(logistic, method=kind)), 2
        yield f"{kind}, forest", prepared(CalibratedClassifierCV(forest, method=kind, cv=2)), 3
    yield "decision tree", prepared(tree.DecisionTreeClassifier(random_state=0)), 2
    yield "random forest", prepared(forest), 3
    yield "extra trees", prepared(ensemble.ExtraTreesClassifier(8, random_state=0)), 2
    yield "gradient boosting", prepared(boosted), 2
    if is_for_onnx:
        return
    rare = preprocessing.OneHotEncoder(min_frequency=0.1, handle_unknown="infrequent_if_exist")
    yield "infrequent", prepared(logistic, encoder=rare), 2
    yield "power", prepared(logistic, preprocessing.PowerTransformer(), some=5), 2
    yield "perceptron", prepared(MLPClassifier((8,), max_iter=15, random_state=0)), 2
    yield "forest regressor", prepared(ensemble.RandomForestRegressor(5, random_state=0)), 0
    yield "XGBoost, scaled", prepared(XGBClassifier(n_estimators=25, n_jobs=1)), 2
    light: dict[str, Any] = {"n_estimators": 20, "n_jobs": 1, "verbose": -1}
    yield "LightGBM, scaled", prepared(LGBMClassifier(**light)), 3
    yield "native histograms", ensemble.HistGradientBoostingClassifier(max_iter=20), 2
    native: dict[str, Any] = {"n_estimators": 20, "n_jobs": 1, "enable_categorical": True}
    yield "native XGBoost", XGBClassifier(**native), 3
    yield "native XGBoost regressor", XGBRegressor(**native), 0
    yield "native LightGBM", LGBMClassifier(**light), 2
    yield "native LightGBM regressor", LGBMRegressor(**light), 0


def run(*words: object) -> Any:
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, check=False)
    if done.returncode:
        raise tacita.Error(done.stderr.strip())
    return done.stdout


def compared(labels: Any, scores: Any, truth: Any, chances: Any) -> tuple[bool, str]:
    """`chances` are the library's, if it has any."""
    if labels.dtype.kind == "f":
        error = abs(labels - np.ravel(truth)).max() / np.ptp(truth)
        return error <= TOLERANCE, f"values within {error:.1e} of their span"
    changed, error = labels != truth, 0.0
    if chances is None:
        return not changed.any(), f"{changed.sum()} of {len(labels)} labels differ"
    ranked, error = np.sort(chances, axis=1), abs(scores - chances).max()
    wrong = (changed & (ranked[:, -1] - ranked[:, -2] > TIE)).sum()
    text = f"{wrong} of {len(labels)} labels differ, and {changed.sum() - wrong} ties"
    return wrong == 0 and error <= TOLERANCE, f"{text}; probabilities within {error:.1e}"


def run_file(file: Any, frame: Any) -> tuple[Any, Any, Any]:
    """Its answers and probabilities by onnxruntime, and which rows lie on a step, if it has steps."""
    file = onnx.load_from_string(file)
    nodes, count = file.graph.node, len(file.graph.output)
    distances = [it.input[0] for it in nodes if it.op_type == "ArgMin"]
    file.graph.output.extend(onnx.ValueInfoProto(name=it) for it in distances)
    session = onnxruntime.InferenceSession(file.SerializeToString())
    names = zip(session.get_inputs(), frame, strict=True)
    outputs = session.run(None, {it.name: frame[[name]].to_numpy() for it, name in names})
    is_on_step = None
    if distances:
        # A step is halfway between the two nearest points.
        nearest = np.array([np.sort(it, axis=1)[:, :2] for it in outputs[count:]])
        has_trees = any(it.op_type.startswith("TreeEnsemble") for it in nodes)
        rounding = FOREST_STEP if has_trees else LINEAR_STEP
        is_on_step = (np.ptp(nearest, axis=2) / 2 <= rounding).any(axis=0)
    return outputs[0], outputs[count - 1], is_on_step


def check(fitted: Any, frame: Any, is_training: Any, is_for_onnx: bool) -> tuple[bool, str, Any]:
    source, truth, is_on_step = fitted, fitted.predict(frame), None
    chances = fitted.predict_proba(frame) if hasattr(fitted, "predict_proba") else None
    if is_for_onnx:
        # The file is the model, and skl2onnx's isotonic curve is not scikit-learn's.
        options = {"zipmap": False} if is_classifier(fitted) else None
        source = to_onnx(fitted, frame[:1], options=options).SerializeToString()
        truth, of_file, is_on_step = run_file(source, frame)
        chances = None if chances is None else of_file
    # `compile` takes a row on a step for an error, so such a file is judged only here.
    has_steps = is_on_step is not None
    model = tacita.compile(source, frame[is_training], accept_error=has_steps)
    labels, scores = model.predict(frame), None
    if chances is not None:
        model = tacita.compile(source, frame[is_training], reveal="scores", accept_error=has_steps)
        scores = model.scores(frame)
        labels = np.where(labels == truth, model.predict(frame), labels)
    if is_on_step is None or scores is None:
        return *compared(labels, scores, truth, chances), model
    is_tie = is_on_step & (abs(scores - chances).max(axis=1) > TOLERANCE)
    holds, text = compared(*(np.asarray(it)[~is_tie] for it in (labels, scores, truth, chances)))
    steps = f"{is_tie.sum()} of {is_on_step.sum()} rows on a step took its other side"
    return holds, f"{text}; {steps}", model


def privately(served: dict[str, tuple[tacita.Model, Any]]) -> Iterator[tuple[bool, str]]:
    for engine in ENGINES:
        each = {name: model for name, (model, _) in served.items()}
        with tacita.Server(each, key="owner.key", allow="clinic.pub", engine=engine) as server:
            equal = 0
            for name, (model, rows) in served.items():
                keys: dict[str, Any] = {"server_key": "owner.pub", "key": "clinic.key"}
                with tacita.Client(server.address, model=name, **keys) as client:
                    method = "scores" if model._card.heads[0].has_scores else "predict"
                    answers = (getattr(it, method)(rows) for it in (client, model))
                    equal += np.array_equal(*answers)
        yield (
            equal == len(served),
            f"private equals local, {engine}: {equal} of {len(served)} models",
        )


def cases(binary: Path, shared: Path) -> Iterator[tuple[bool, str]]:
    for name in ("imputer", "one_hot", "one_vs_rest"):
        case, options = shared / "cases" / name, ("--reveal", "scores", "-o", "case.tacita")
        run(
            binary,
            "compile",
            case / "model.onnx",
            "--calibrate",
            case / "calibration.npz",
            *options,
        )
        printed = run(binary, "predict", case / "test.npz", "--local", "case.tacita")
        found, wanted = pd.read_csv(io.StringIO(printed)), np.load(case / "expected.npz")
        scores = found.filter(like="score").to_numpy()
        holds, text = compared(found.label.to_numpy(), scores, wanted["label"], wanted["values"])
        yield holds, f"case {name}: {text}"


def lines(binary: Path, shared: Path, word: str) -> Iterator[tuple[bool, str]]:
    yield from cases(binary, shared)
    served: dict[str, tuple[tacita.Model, Any]] = {}
    for table, frame, two, three, value, is_training in tables(shared / "data"):
        texts = frame.columns[[it.kind == "O" for it in frame.dtypes]]
        singles = frame.astype({it: "float32" for it in frame if it not in texts})
        for is_for_onnx in (False, True):
            for name, unfitted, classes in models(frame, is_for_onnx):
                title = f"{table}, {'ONNX' if is_for_onnx else 'estimator'}, {name}"
                if word not in title:
                    continue
                rows = singles.fillna(dict.fromkeys(texts, "")) if is_for_onnx else frame
                rows = rows.astype(dict.fromkeys(texts, "category")) if "native" in name else rows
                target = {0: value, 2: two, 3: three}[classes]
                fitted = clone(unfitted).fit(rows[is_training], target[is_training])
                try:
                    holds, text, model = check(fitted, rows, is_training, is_for_onnx)
                except tacita.Error as error:
                    yield False, f"{title}: {error}"
                    continue
                # Rows with the most gaps.
                served[f"m{len(served)}"] = (
                    model,
                    rows.iloc[rows.count(axis=1).argsort()[:PRIVATE_ROWS]],
                )
                yield holds, f"{title}: {text}"
    yield from privately(served) if served else ()


def main() -> int:
    binary, shared = (Path(it).resolve() for it in sys.argv[1:3])
    warnings.simplefilter("ignore")
    misses = 0
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        tacita.keygen("owner")
        tacita.keygen("clinic")
        for holds, text in lines(binary, shared, "".join(sys.argv[3:])):
            print("ok  " if holds else "MISS", text, flush=True)
            misses += not holds
    return int(misses > 0)


if __name__ == "__main__":
    sys.exit(main())
