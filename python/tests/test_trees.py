"""Fitted trees give their library's answers, at thresholds and at gaps too."""

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble, tree
from sklearn.linear_model import LinearRegression

import tacita

RANDOM = np.random.default_rng(0)
# The rows that are fitted on have odd tenths, so the even ones lie on thresholds.
TENTHS = RANDOM.integers(-6, 6, (400, 3)) * 2 + (np.arange(400) < 200)[:, None]
FULL = pd.DataFrame(TENTHS / 10, columns=["a", "b", "c"])
GAPS = FULL.mask(RANDOM.random(FULL.shape) < 0.1)
WARDS = GAPS.assign(ward=pd.Categorical(RANDOM.choice([*"pqrstu"], 400)))
TARGET = FULL.a + FULL.b * FULL.c + WARDS.ward.isin(["q", "t"])


@pytest.mark.parametrize(
    ("estimator", "frame", "cuts"),
    [
        (tree.DecisionTreeClassifier(random_state=0), GAPS, [0, 1]),
        (ensemble.RandomForestClassifier(6, random_state=0), GAPS, [0]),
        (ensemble.ExtraTreesClassifier(5, max_depth=4, random_state=0), GAPS, [0, 1]),
        (ensemble.GradientBoostingClassifier(n_estimators=5, loss="exponential"), FULL, [0]),
        (ensemble.HistGradientBoostingClassifier(max_iter=5), WARDS, [0, 1]),
    ],
)
def test_classifiers(estimator, frame, cuts):
    estimator.fit(frame[:200], np.digitize(TARGET[:200], cuts))
    scored = tacita.compile(estimator, frame[:200], reveal="scores")
    np.testing.assert_allclose(scored.scores(frame), estimator.predict_proba(frame), atol=0.001)
    for model in scored, tacita.compile(estimator, frame[:200]):
        np.testing.assert_array_equal(model.predict(frame), estimator.predict(frame))


@pytest.mark.parametrize(
    "estimator",
    [
        ensemble.RandomForestRegressor(5, random_state=0),
        ensemble.HistGradientBoostingRegressor(max_iter=5, loss="gamma"),
    ],
)
def test_regressors(estimator):
    estimator.fit(GAPS[:200], np.exp(TARGET[:200]))
    values = tacita.compile(estimator, GAPS[:200]).predict(GAPS)
    np.testing.assert_allclose(values, estimator.predict(GAPS), atol=1e-4)


def test_what_the_library_refuses_or_the_trees_do_not_hold_is_refused():
    boosted = ensemble.GradientBoostingRegressor(n_estimators=2).fit(FULL, TARGET)
    with pytest.raises(tacita.InputError, match="missing"):
        tacita.compile(boosted, FULL).predict(GAPS)
    boosted.set_params(init=LinearRegression()).fit(FULL, TARGET)
    with pytest.raises(tacita.InputError, match="another model"):
        tacita.compile(boosted, FULL)
