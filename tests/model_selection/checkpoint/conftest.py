import numpy as np
import pytest

from skdominance.model_selection._context import SearchContext


@pytest.fixture
def evaluated(monkeypatch):
    """The parameters of each candidate that is evaluated, in whole or in part."""
    calls = []
    evaluate = SearchContext.evaluate_params

    def record_evaluation(context, evaluator, params, *rest):
        calls.append(params)
        return evaluate(context, evaluator, params, *rest)

    monkeypatch.setattr(SearchContext, "evaluate_params", record_evaluation)
    return calls


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.log"


@pytest.fixture(scope="session")
def assert_same_result():
    """Compare two searches' results and final models, except for their timings."""

    def assert_equal_results(first, second, X):
        assert first.cv_results_.keys() == second.cv_results_.keys()
        for name, column in first.cv_results_.items():
            if name.startswith("param"):  # clones of an estimator are not equal
                assert repr(list(column)) == repr(list(second.cv_results_[name]))
            elif not name.endswith("_time"):
                np.testing.assert_equal(column, second.cv_results_[name], err_msg=name)
        np.testing.assert_array_equal(first.ensemble_weights_, second.ensemble_weights_)
        assert first.best_score_ == second.best_score_
        if first.refit:
            method = "predict_proba" if hasattr(first, "predict_proba") else "predict"
            actual, expected = getattr(first, method)(X), getattr(second, method)(X)
            if actual.dtype.kind == "f":
                np.testing.assert_allclose(actual, expected, rtol=1e-9)
            else:
                np.testing.assert_array_equal(actual, expected)

    return assert_equal_results
