import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_wine
from sklearn.feature_selection import SelectKBest, f_classif

from skdominance.feature_selection import ScoreSelector

X, y = load_wine(return_X_y=True, as_frame=True)


def get_fixed_scores(X, y, scores=(4.0, -1.0, 2.0, np.nan, 1.0)):
    return np.array(scores)


def test_matches_select_k_best_and_keeps_names():
    selector = ScoreSelector(f_classif, max_features=4)
    reference = SelectKBest(k=4)
    assert_array_equal(selector.fit_transform(X, y), reference.fit_transform(X, y))
    assert_array_equal(
        selector.get_feature_names_out(), reference.get_feature_names_out()
    )


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({}, [0, 1, 2, 3, 4]),
        ({"max_features": 4}, [0, 1, 2, 4]),
        ({"max_features": 0.6}, [0, 2, 4]),
        ({"max_features": 0.21}, [0, 2]),
        ({"min_score": 2}, [0, 2]),
        ({"min_share": 0.25}, [0, 2, 4]),
        ({"min_score": 99}, [0]),
    ],
)
def test_selection_limits(options, kept):
    selector = ScoreSelector(get_fixed_scores, **options).fit(np.eye(5), range(5))
    assert selector.get_support(indices=True).tolist() == kept


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_weighting_and_its_inverse(container):
    rows = container(np.eye(5))
    selector = ScoreSelector(get_fixed_scores, max_features=4, power=2).fit(
        rows, range(5)
    )
    weighted = selector.transform(rows)
    assert_allclose(weighted.sum(axis=0), [1, 0, 1 / 4, 1 / 16])
    assert_allclose(selector.inverse_transform(weighted).sum(axis=0), [1, 0, 1, 0, 1])


def test_zero_scores_give_unit_weights():
    selector = ScoreSelector(get_fixed_scores, score_params={"scores": [0, 0]}, power=1)
    assert_array_equal(selector.fit_transform(np.eye(2), [0, 1]), np.eye(2))


@pytest.mark.parametrize(
    "options", [{"max_features": 0}, {"max_features": 1.5}, {"power": -1}]
)
def test_invalid_parameters_raise(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        ScoreSelector(**options).fit(X, y)
