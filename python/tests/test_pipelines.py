import runpy

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT, command
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import (
    GradientBoostingClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
    VotingClassifier,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    KBinsDiscretizer,
    MinMaxScaler,
    OneHotEncoder,
    PolynomialFeatures,
    PowerTransformer,
    StandardScaler,
)
from sklearn.svm import LinearSVC

import tacita

LOGISTIC = LogisticRegression(max_iter=500)
FOREST = RandomForestClassifier(5, max_depth=4, random_state=0)


def patients(count, seed):
    random = np.random.default_rng(seed)
    age, dose = random.integers(20, 90, count) * 1.0, random.lognormal(size=count).round(1)
    ward = random.choice(["east", "west", "icu", "day"], count, p=[0.45, 0.4, 0.1, 0.05])
    risk = age / 20 + np.log1p(dose) + (ward == "icu") + random.normal(size=count)
    frame = pd.DataFrame({"age": age, "dose": dose, "ward": ward.astype(object)})
    frame = frame.mask(random.random(frame.shape) < 0.1)
    return frame.assign(grade=random.integers(1, 4, count)), np.digitize(risk, [3, 4.5])


def prepared(last, *steps, **options):
    numbers = make_pipeline(SimpleImputer(), *(steps or [StandardScaler()]))
    categories = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(**options))
    parts = (numbers, ["age", "dose"]), (categories, ["ward"]), (OneHotEncoder(), ["grade"])
    return make_pipeline(make_column_transformer(*parts), last)


@pytest.mark.parametrize(
    "unfitted",
    [
        prepared(LOGISTIC, drop="first"),
        prepared(LOGISTIC, KBinsDiscretizer(4), min_frequency=0.2),
        prepared(LOGISTIC, StandardScaler(), PolynomialFeatures()),
        prepared(OneVsRestClassifier(LOGISTIC), PowerTransformer()),
        prepared(CalibratedClassifierCV(LOGISTIC, method="isotonic", cv=2)),
        CalibratedClassifierCV(prepared(FOREST), cv=2),
        prepared(VotingClassifier([("a", LOGISTIC), ("b", FOREST)], voting="soft")),
        prepared(GradientBoostingClassifier(n_estimators=5)),
    ],
)
def test_a_pipeline_gives_its_own_answers_for_new_rows(unfitted):
    (rows, labels), (new, _) = patients(200, 0), patients(200, 1)
    fitted = unfitted.fit(rows, labels)
    model = tacita.compile(fitted, rows, reveal="scores")
    assert abs(model.scores(new) - fitted.predict_proba(new)).max() < 0.002
    assert (tacita.compile(fitted, rows).predict(new) == fitted.predict(new)).all()


@pytest.mark.parametrize(
    "unfitted",
    [
        FixedThresholdClassifier(prepared(LOGISTIC), threshold=0.2),
        prepared(FixedThresholdClassifier(LOGISTIC, threshold=0.2, pos_label=0)),
        prepared(
            FixedThresholdClassifier(LOGISTIC, threshold=1, response_method="decision_function")
        ),
        prepared(FixedThresholdClassifier(LinearSVC(), threshold=-0.3, pos_label=0)),
        # Whole votes often equal the threshold, and then count for the positive class.
        prepared(FixedThresholdClassifier(RandomForestClassifier(4, random_state=0))),
        prepared(FixedThresholdClassifier(RandomForestClassifier(4, random_state=0), pos_label=0)),
        TunedThresholdClassifierCV(prepared(LOGISTIC), scoring="f1", cv=2),
        TunedThresholdClassifierCV(prepared(GradientBoostingClassifier(n_estimators=5)), cv=2),
    ],
)
def test_a_classifier_keeps_its_own_threshold(unfitted):
    (rows, labels), (new, _) = patients(200, 0), patients(200, 1)
    fitted = unfitted.fit(rows, labels // 2)
    for reveal in ("label", "scores"):
        model = tacita.compile(fitted, rows, reveal=reveal)
        assert (model.predict(new) == fitted.predict(new)).all()


@pytest.mark.parametrize("regressor", [Ridge(), RandomForestRegressor(3, random_state=0)])
@pytest.mark.parametrize(
    "options",
    [
        {"func": np.log, "inverse_func": np.exp},
        {"func": np.log1p, "inverse_func": np.expm1},
        {"func": np.sqrt, "inverse_func": np.square},
        {"transformer": MinMaxScaler()},
        {"transformer": make_pipeline(FunctionTransformer(np.log, np.exp), StandardScaler())},
    ],
)
def test_a_transformed_target_comes_back_in_its_own_units(regressor, options):
    (rows, grades), (new, _) = patients(200, 0), patients(200, 1)
    fitted = TransformedTargetRegressor(prepared(regressor), **options).fit(rows, 5.0**grades)
    found = tacita.compile(fitted, rows).predict(new)
    assert abs(found - fitted.predict(new)).max() < 2e-4 * np.ptp(found)


def test_a_regression_is_served_as_in_the_clear():
    rows, counts = patients(200, 0)
    fitted = prepared(PoissonRegressor()).fit(rows, counts)
    model = tacita.compile(fitted, rows)
    assert np.allclose(model.predict(rows), fitted.predict(rows), rtol=1e-4)
    tacita.keygen("owner")
    tacita.keygen("clinic")
    with tacita.Server(model, key="owner.key", allow="clinic.pub") as server:
        client = tacita.Client(server.address, server_key="owner.pub", key="clinic.key")
        assert (client.predict(rows[:20]) == model.predict(rows[:20])).all()


def test_an_unknown_category_is_refused_unless_its_encoder_takes_it():
    rows, labels = patients(200, 0)
    strict, lenient = (prepared(LOGISTIC, handle_unknown=it) for it in ("error", "ignore"))
    model = tacita.compile(strict.fit(rows, labels), rows)
    for column, value in [("ward", "north"), ("grade", 7), ("grade", np.nan)]:
        with pytest.raises(tacita.InputError, match=f"row 1, column .{column}."):
            model.predict(rows[:1].assign(**{column: value}))
    new = rows.assign(ward="north")
    tacita.compile(lenient.fit(rows, labels), rows).save("m.tacita")
    new.to_csv("new.csv", index=False)
    printed = command("predict", "new.csv", "--local", "m.tacita").stdout.split()[1:]
    assert [int(line.split(",")[1]) for line in printed] == lenient.predict(new).tolist()


def test_what_cannot_be_followed_is_refused():
    class Contrary(LogisticRegression):
        def predict(self, X):
            return 2 - super().predict(X)

    rows, labels = patients(200, 0)
    with pytest.raises(tacita.InputError, match="labels differ from the estimator's"):
        tacita.compile(prepared(Contrary()).fit(rows, labels), rows)
    with pytest.raises(tacita.InputError, match="KNeighborsClassifier is not supported"):
        tacita.compile(prepared(KNeighborsClassifier()).fit(rows, labels), rows)


@pytest.mark.parametrize("name", ["imputer", "one_hot", "one_vs_rest"])
def test_the_files_of_skl2onnx_give_their_recorded_results(name):
    case = ROOT / "tests/fixtures/pipelines" / name
    model = tacita.compile(case / "model.onnx", case / "calibration.npz", reveal="scores")
    rows, expected = np.load(case / "test.npz")["x"], np.load(case / "expected.npz")
    assert (model.predict(rows) == expected["label"]).all()
    assert abs(model.scores(rows) - expected["values"]).max() < 1e-4


def test_the_example_takes_ten_lines_and_prints_the_pipelines_labels(capsys):
    path = ROOT / "examples/sklearn_pipeline.py"
    assert len([line for line in path.read_text().splitlines() if line]) <= 10
    names = runpy.run_path(str(path))
    assert capsys.readouterr().out == f"{names['fitted'].predict(names['X'][:100])}\n"
