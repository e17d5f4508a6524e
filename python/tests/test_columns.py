"""Columns that are hard to carry: skewed ones, long numbers, and texts that look alike."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    PowerTransformer,
    StandardScaler,
)

import tacita

LOGISTIC = LogisticRegression(C=100, max_iter=500)
# Single precision takes these for one number, and doubles the last two for another.
LONG_CODES = [123456789, 123456790, 123456791, 900000000000207008, 900000000000207009]


def assert_follows(fitted, rows, new, within=1e-4):
    chances = fitted.predict_proba(new)
    assert abs(tacita.compile(fitted, rows, reveal="scores").scores(new) - chances).max() < within
    differs = tacita.compile(fitted, rows).predict(new) != fitted.predict(new)
    assert not (differs & (abs(chances[:, 1] - chances[:, 0]) > 1e-4)).any()


def laboratory(count, seed, spread):
    random = np.random.default_rng(seed)
    level, age = random.normal(size=count), random.uniform(20, 90, count)
    frame = pd.DataFrame({"crp": np.exp(1 + spread * level), "age": age})
    return frame, (2 * level + age / 30 + random.logistic(size=count) > 2) * 1


@pytest.mark.parametrize("spread", [0.3, 2.5])
@pytest.mark.parametrize(
    "curve",
    [
        FunctionTransformer(np.log),
        FunctionTransformer(np.log1p),
        PowerTransformer("box-cox"),
        PowerTransformer(),
        make_pipeline(StandardScaler(), PowerTransformer()),
    ],
    ids=["log", "log1p", "box-cox", "yeo-johnson", "scaled yeo-johnson"],
)
def test_a_curve_of_a_skewed_column_is_right_wherever_it_answers(curve, spread):
    rows, labels = laboratory(500, 0, spread)
    steps = make_column_transformer((curve, ["crp"]), (StandardScaler(), ["age"]))
    fitted = make_pipeline(steps, LOGISTIC).fit(rows, labels)
    new, _ = laboratory(5000, 1, spread)
    assert_follows(fitted, rows, new.assign(crp=new.crp.clip(rows.crp.min() / 2, rows.crp.max())))

    sweep = new.assign(crp=np.geomspace(1e-30, 1e12, len(new)))
    with pytest.raises(tacita.InputError, match=r"column .crp.*outside") as caught:
        tacita.compile(fitted, rows, reveal="scores").scores(sweep)
    assert abs(caught.value.answers - fitted.predict_proba(sweep)).max() < 1e-4


def encoded(cells, *steps, **options):
    """Rows that hold each of `cells`, and a model in which each has a risk of its own."""
    random = np.random.default_rng(0)
    places = np.arange(600) % len(cells)
    rows = cells.iloc[places].reset_index(drop=True).to_frame("code")
    rows["age"] = random.normal(size=600)
    labels = random.random(600) < (places + 1) / (len(cells) + 1)
    encoder = make_pipeline(*steps, OneHotEncoder(**options))
    columns = make_column_transformer((encoder, ["code"]), remainder="passthrough")
    return rows, make_pipeline(columns, LOGISTIC).fit(rows, labels * 1)


@pytest.mark.parametrize(
    "cells",
    [pd.Series(LONG_CODES), pd.Series([*LONG_CODES[:3], np.nan]), pd.Series([7, 2**24])],
    ids=["integers", "with gaps", "at the edge"],
)
def test_long_codes_are_told_apart(cells):
    rows, fitted = encoded(cells, handle_unknown="ignore")
    assert_follows(fitted, rows, pd.concat([rows, rows.assign(code=rows.code + 1)]))


def test_long_codes_are_imputed_and_read_by_trees():
    cells = pd.Series([*LONG_CODES[:3], np.nan])
    rows, fitted = encoded(cells, SimpleImputer(strategy="most_frequent"))
    assert_follows(fitted, rows, rows)
    boosted = HistGradientBoostingClassifier(max_iter=5, categorical_features=["code"])
    assert_follows(boosted.fit(rows, (rows.code == LONG_CODES[1]) * 1), rows, rows, 0.001)


def test_long_codes_that_cannot_be_texts_are_refused_by_name():
    rows, fitted = encoded(pd.Series([*LONG_CODES[:3], np.nan]), SimpleImputer())
    with pytest.raises(tacita.InputError, match="column 'code': categories of 16777216 or more"):
        tacita.compile(fitted, rows)
    array = np.array(LONG_CODES[:3] * 10)[:, None]
    fitted = make_pipeline(OneHotEncoder(), LOGISTIC).fit(array, np.arange(30) % 2)
    with pytest.raises(tacita.InputError, match="value 1: it has categories of 16777216 or more"):
        tacita.compile(fitted, array)


@pytest.mark.parametrize("steps", [[], [SimpleImputer(strategy="constant")]], ids=["", "imputed"])
def test_texts_are_matched_as_the_library_matches_them(steps):
    known = ["38.9", "038.9", "250.0", "Male", "Male ", "NA", "None", None, np.nan]
    rows, fitted = encoded(pd.Series(known, dtype=object), *steps, handle_unknown="ignore")
    others = pd.Series(["0038.9", "250.00", "250", "male", " Male", "N/A", "", "nan"], dtype=object)
    assert_follows(fitted, rows, pd.concat([rows, rows[: len(others)].assign(code=others)]))


def test_a_text_that_only_looks_like_a_category_is_refused():
    rows, fitted = encoded(pd.Series(["38.9", "41.1"]))
    with pytest.raises(tacita.InputError, match=r'"038\.9" is not among the categories'):
        tacita.compile(fitted, rows).predict(rows.assign(code="038.9"))


def test_any_gap_is_none_to_a_pipeline_that_knows_no_other():
    rows, fitted = encoded(pd.Series(["a", "b", None], dtype=object))
    model = tacita.compile(fitted, rows, reveal="scores")
    assert abs(model.scores(rows.fillna(np.nan)) - fitted.predict_proba(rows)).max() < 1e-4


def stays(origin, count=500, seed=0):
    random = np.random.default_rng(seed)
    first, days = origin + random.integers(0, 3650, count), random.integers(0, 12, count)
    labels = (days + random.logistic(size=count) > 5) * 1
    fitted = make_pipeline(StandardScaler(), LogisticRegression(C=1e9, tol=1e-10, max_iter=500))
    rows = pd.DataFrame({"admitted": first, "left": first + days})
    return rows, fitted.fit(rows, labels)


def test_a_difference_of_two_days_is_followed():
    rows, fitted = stays(16000)
    assert_follows(fitted, rows, stays(16000, 5000, 1)[0])


@pytest.mark.parametrize("reveal", ["label", "scores"])
def test_a_difference_in_the_eighth_digit_is_refused_with_its_cause(reveal):
    rows, fitted = stays(20200101)
    advice = r'digits of column "admitted" and column "left".*origin.*accept_error=True$'
    with pytest.raises(tacita.InputError, match=advice):
        tacita.compile(fitted, rows, reveal=reveal)
    boosted = HistGradientBoostingClassifier(max_iter=5)
    rows = pd.DataFrame({"admitted": [20240103, 20240105] * 50})
    with pytest.raises(tacita.InputError, match="digits of column 'admitted'"):
        tacita.compile(boosted.fit(rows, [0, 1] * 50), rows, reveal=reveal)
