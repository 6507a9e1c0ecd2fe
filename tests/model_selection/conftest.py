import numpy as np
import pytest
from sklearn.datasets import make_classification

from skdominance.model_selection._context import SearchContext
from skdominance.model_selection._options import Options
from skdominance.model_selection._setup import prepare_search
from skdominance.model_selection._split_plan import make_split_plan


@pytest.fixture(scope="session")
def data():
    return make_classification(
        120, 8, n_informative=4, class_sep=1.6, flip_y=0.05, random_state=0
    )


@pytest.fixture(scope="session")
def assert_same_search():
    """Compare the results of two searches, except for their timings."""

    def assert_equal_results(first, second):
        assert first.cv_results_.keys() == second.cv_results_.keys()
        for name, column in first.cv_results_.items():
            if not name.endswith("_time"):
                np.testing.assert_equal(column, second.cv_results_[name], err_msg=name)
        assert first.best_index_ == second.best_index_

    return assert_equal_results


@pytest.fixture(scope="session")
def make_context():
    """Return a function that builds a SearchContext without evaluating anything."""

    def build_context(search, X, y, **params):
        options = Options.from_params(search.get_params(deep=False))
        data, scoring, policy = prepare_search(options, X, y, params)
        space = policy.space
        options = options.with_defaults(space.defaults)
        plan = make_split_plan(
            data,
            space.get_folds(options, data),
            0,
            max_samples=options.max_samples,
            has_holdout=options.selection == "holdout",
        )
        return SearchContext(data, scoring, space, policy, plan)

    return build_context
