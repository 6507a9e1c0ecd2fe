import pytest

from skdominance import SAMOMSSearchCV
from skdominance.model_selection import PaperSpace
from skdominance.svm import ShrinkageSVC


def test_from_paper(data, make_context):
    fitted = SAMOMSSearchCV.from_paper(n_iter=45, random_state=0).fit(*data)
    results = fitted.cv_results_
    assert fitted.n_splits_ == 30
    assert set(results["n_resources"]) == {96}
    assert fitted.best_index_ in fitted.pareto_indices_
    assert len(set(results["param_steps"])) == 5
    assert isinstance(fitted.best_estimator_[-1], ShrinkageSVC)
    assert make_context(fitted, *data).space.variables.n_genes == 12
    for index, params in enumerate(results["params"]):
        names = tuple(fitted.make_estimator(index).named_steps)
        assert names[2:-1] == params["steps"]


def test_paper_search_stops_after_100_generations(data):
    fitted = SAMOMSSearchCV.from_paper(n_repeats=2, cv=2, random_state=0).fit(*data)
    assert 120 <= len(fitted.cv_results_["params"]) < 1500


def test_paper_space_rejects_regression(data):
    with pytest.raises(ValueError, match="Use the default space for regression"):
        SAMOMSSearchCV(None, PaperSpace(), task="regression").fit(*data)
