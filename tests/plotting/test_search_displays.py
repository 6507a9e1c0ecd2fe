import sys
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt
from matplotlib.text import Text
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_diabetes, make_classification
from sklearn.exceptions import FitFailedWarning, NotFittedError
from sklearn.model_selection import RepeatedKFold, cross_val_predict
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from skdominance import SAMOMSSearchCV
from skdominance.plotting import (
    BiasVarianceDisplay,
    ContributionDisplay,
    FeatureImportanceDisplay,
    SearchProgressDisplay,
)

DISPLAYS = [BiasVarianceDisplay, SearchProgressDisplay]
X, y = make_classification(150, 6, flip_y=0.1, random_state=0)
DEPTHS = {"max_depth": [1, 2, 3, 5, 9]}


def fit_tree_search(space=DEPTHS, data=(X, y), **options):
    tree = DecisionTreeClassifier(random_state=0)
    return SAMOMSSearchCV(tree, space, random_state=0, **options).fit(*data)


def get_drawn_points(collection):
    return sorted(map(tuple, np.asarray(collection.get_offsets())))


def get_expected_points(search, y_column, rows):
    results = search.cv_results_
    return sorted(zip(results["variance"][rows], results[y_column][rows], strict=True))


@pytest.fixture(scope="module")
def racing_search():
    search = SAMOMSSearchCV(n_iter=30, random_state=0).fit(X, y)
    assert "pruned" in search.cv_results_["status"]
    return search


@pytest.fixture(scope="module")
def multistage_search():
    data = make_classification(3000, 4, flip_y=0.2, random_state=0)
    space = {"max_depth": list(range(1, 30))}
    search = fit_tree_search(space, data, n_iter=12, max_samples=3000)
    assert len(set(search.cv_results_["n_resources"])) > 1
    return search


def test_front_and_members_match_search_attributes(racing_search):
    display = BiasVarianceDisplay.from_estimator(racing_search)
    complete = np.flatnonzero(racing_search.cv_results_["status"] == "complete")
    others = np.setdiff1d(complete, racing_search.pareto_indices_)
    assert get_drawn_points(display.front_) == get_expected_points(
        racing_search, "bias", racing_search.pareto_indices_
    )
    assert get_drawn_points(display.dominated_) == get_expected_points(
        racing_search, "bias", others
    )
    members = np.flatnonzero(racing_search.ensemble_weights_)
    assert get_drawn_points(display.members_) == get_expected_points(
        racing_search, "bias", members
    )
    assert display.line_.get_slope() == -1
    assert get_drawn_points(display.chosen_) == [display.line_.get_xy1()]
    losses = racing_search.cv_results_["bias"] + racing_search.cv_results_["variance"]
    assert 0.5 < sum(display.line_.get_xy1()) / losses[members].min() < 1.05
    labelled_points = {int(label.get_text()): label.xy for label in display.labels_}
    assert (
        set(members)
        <= set(labelled_points)
        <= {*members, *racing_search.pareto_indices_}
    )
    for row, point in labelled_points.items():
        assert [point] == get_expected_points(racing_search, "bias", [row])


def test_error_bar_is_standard_error_of_paired_difference():
    splits = list(RepeatedKFold(n_splits=3, n_repeats=2, random_state=0).split(X))
    search = fit_tree_search({"max_depth": [1, 9]}, cv=splits)
    error_rates = [
        np.mean([cross_val_predict(model, X, y, cv=cv) != y for cv in repeats], axis=0)
        for model in map(search.make_estimator, (0, 1))
        for repeats in [(splits[:3], splits[3:])]
    ]
    error = np.std(error_rates[0] - error_rates[1], ddof=1) / np.sqrt(len(y))
    display = BiasVarianceDisplay.from_estimator(search)
    lengths = sorted(np.ptp(bar[:, 1]) for bar in display.errorbars_.get_segments())
    assert_allclose(lengths, [0, 2 * error], atol=1e-9)
    assert_allclose(sum(display.line_.get_xy1()), 1 - search.best_score_)
    assert display.members_ is None


def test_loss_outliers_are_excluded_from_axis_limits():
    losses = np.r_[0.1, 0.101, 0.103, 0.104, 0.106, [0.5] * 20]
    points = np.column_stack([np.full(25, 0.01), losses])
    front = BiasVarianceDisplay(points, losses == 0.1).plot()
    progress = SearchProgressDisplay(-losses, losses > 0).plot()
    for ax in front.ax_, progress.ax_:
        assert 0.006 < np.ptp(ax.get_ylim()) < 0.01
        assert ax.get_legend().get_title().get_text().startswith("20 more")


def test_labels_of_close_points_do_not_overlap():
    points = [[0, 1], [1, 0], [0.5, 0.5], [0.5, 0.5], [0.501, 0.499], [0.502, 0.498]]
    display = BiasVarianceDisplay(points, [True] * 6, rows=range(10, 16)).plot()
    display.figure_.draw_without_rendering()
    boxes = [Text.get_window_extent(label) for label in display.labels_]
    assert [box.count_overlaps(boxes) for box in boxes] == [1] * 5


@pytest.mark.parametrize(
    ("options", "column", "label"),
    [
        ({"scoring": "balanced_accuracy"}, "bias", "Bias"),
        ({"scoring": "roc_auc"}, "mean_test_score", "Mean test roc_auc"),
        ({"scoring": lambda m, X, y: m.score(X, y)}, "mean_test_score", None),
        ({"scoring": ["f1", "accuracy"], "refit": "accuracy"}, "bias", "Bias"),
        ({"scoring": ["accuracy", "f1"], "refit": "f1"}, "mean_test_f1", None),
        (
            {"scoring": lambda m, X, y: {"a": 0, "b": m.score(X, y)}, "refit": "b"},
            "mean_test_b",
            "Mean test b",
        ),
    ],
)
def test_y_axis_shows_the_ranking_objective(options, column, label):
    search = fit_tree_search(**options)
    display = BiasVarianceDisplay.from_estimator(search)
    assert get_drawn_points(display.front_) == get_expected_points(
        search, column, search.pareto_indices_
    )
    assert display.line_.get_slope() == (-1 if column == "bias" else 0)
    assert display.ax_.get_ylabel() == (label or column.replace("_", " ").capitalize())


def test_a_regressor_shows_bias_only_under_squared_error():
    search = SAMOMSSearchCV(DecisionTreeRegressor(), DEPTHS, random_state=0)
    for scoring, label in ("neg_mean_squared_error", "Bias"), (None, "Mean test r2"):
        search.set_params(scoring=scoring).fit(*load_diabetes(return_X_y=True))
        assert BiasVarianceDisplay.from_estimator(search).ax_.get_ylabel() == label


def test_without_variance_only_progress_can_be_drawn():
    search = fit_tree_search(cv=3)
    with pytest.raises(ValueError, match="n_repeats"):
        BiasVarianceDisplay.from_estimator(search)
    assert not plt.get_fignums()
    line = SearchProgressDisplay.from_estimator(search).line_
    assert line.get_ydata()[-1] == search.best_score_


@pytest.mark.parametrize("name", ["racing_search", "multistage_search"])
def test_only_complete_rows_of_one_size_count_as_best(name, request):
    search = deepcopy(request.getfixturevalue(name))
    results = search.cv_results_
    sizes = results["n_resources"]
    is_complete = results["status"] == "complete"
    scores = results["mean_test_score"]
    scores[~is_complete] = 2.0
    best = [
        max(scores[:n][(is_complete & (sizes == size))[:n]], default=np.nan)
        for n, size in enumerate(sizes, start=1)
    ]
    display = SearchProgressDisplay.from_estimator(search)
    assert_array_equal(display.line_.get_ydata(), best)
    if not is_complete.all():
        assert get_drawn_points(display.partial_) == [
            (i + 1, 2) for i in np.flatnonzero(~is_complete)
        ]
    members = np.flatnonzero(search.ensemble_weights_)
    assert get_drawn_points(display.chosen_) == [
        (row + 1, scores[row]) for row in members
    ]
    assert display.delivered_.get_ydata()[0] == search.best_score_
    front = BiasVarianceDisplay.from_estimator(search)
    n_eligible = np.sum(is_complete & (sizes == sizes.max()))
    assert (
        len(get_drawn_points(front.front_) + get_drawn_points(front.dominated_))
        == n_eligible
    )


def test_a_failed_candidate_is_not_drawn_at_its_error_score():
    with pytest.warns(FitFailedWarning):
        search = fit_tree_search({"max_depth": [-1, 2]}, error_score=5, refit=False)
    display = SearchProgressDisplay.from_estimator(search)
    assert display.partial_ is None
    assert_array_equal(display.line_.get_ydata(), [np.nan, search.best_score_])


def test_selection_from_a_smaller_subsample_is_not_marked():
    data = make_classification(3000, 4, random_state=0)
    search = fit_tree_search(
        DEPTHS, data, n_iter=4, max_samples=3000, refit=lambda _: 0
    )
    assert BiasVarianceDisplay.from_estimator(search).chosen_ is None


def test_the_legend_names_only_what_is_drawn():
    display = BiasVarianceDisplay([[0.1, 0.2]], [True]).plot()
    assert [t.get_text() for t in display.ax_.get_legend().texts] == ["Pareto front"]


def test_metric_selects_the_plotted_score():
    search = fit_tree_search(scoring=["accuracy", "f1"], refit="f1")
    for metric, key in (None, "f1"), ("accuracy", "accuracy"):
        display = SearchProgressDisplay.from_estimator(search, metric=metric)
        best = search.cv_results_[f"mean_test_{key}"].max()
        assert display.line_.get_ydata()[-1] == best
        assert display.ax_.get_ylabel() == f"Mean test {key}"
    with pytest.raises(ValueError, match=r"\['accuracy', 'f1'\], got 'auc'"):
        SearchProgressDisplay.from_estimator(search, metric="auc")


@pytest.mark.parametrize("Display", DISPLAYS)
def test_selection_without_refit_is_marked_for_one_metric_only(Display):
    assert Display.from_estimator(fit_tree_search(refit=False)).chosen_ is not None
    several = fit_tree_search(refit=False, scoring=["f1", "accuracy"])
    assert Display.from_estimator(several).chosen_ is None


@pytest.mark.parametrize("Display", DISPLAYS)
def test_draws_on_given_axes_and_escapes_score_name(Display):
    name = r"$\bad{$"
    figure, ax = plt.subplots()
    display = Display.from_estimator(
        fit_tree_search(scoring={name: "f1"}, refit=name), ax=ax
    )
    figure.draw_without_rendering()
    assert (display.ax_, display.figure_) == (ax, figure)
    assert ax.get_ylabel() == r"Mean test \$\bad{\$"


@pytest.mark.parametrize("Display", DISPLAYS)
def test_errors_name_the_remedy(Display, racing_search, monkeypatch):
    with pytest.raises(NotFittedError):
        Display.from_estimator(SAMOMSSearchCV())
    with pytest.raises(TypeError, match="the search itself"):
        Display.from_estimator(racing_search.best_estimator_)
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match="pip install matplotlib"):
        Display.from_estimator(racing_search)


def test_bars_match_feature_importances_and_escape_names():
    names = [r"$\bad{$", *"bcdef"]
    search = SAMOMSSearchCV(n_iter=3).fit(pd.DataFrame(X, columns=names), y)
    display = FeatureImportanceDisplay.from_estimator(search)
    display.figure_.draw_without_rendering()
    labels = [t.get_text().replace(r"\$", "$") for t in display.ax_.get_yticklabels()]
    importances = search.feature_importances_[list(map(names.index, labels))]
    assert_allclose([bar.get_width() for bar in display.bars_], importances)
    assert (np.diff(importances) <= 0).all()
    dots = np.asarray(display.folds_.get_offsets())
    assert_allclose(
        [dots[dots[:, 1] == index, 0].mean() for index in range(6)], importances
    )
    assert dots[dots[:, 1] == 0, 0].std() > 0
    legend = display.plot(max_features=2).ax_.get_legend()
    assert legend.get_title().get_text() == f"4 more sum to {importances[2:].sum():.2f}"


@pytest.fixture(scope="module")
def frame_search():
    frame = pd.DataFrame(X, columns=[r"$\bad{$", *"bcdef"])
    frame["colour"] = np.array([r"$\red{$", "blue"])[y]
    frame.loc[::5, "b"] = np.nan
    return SAMOMSSearchCV(n_iter=1, random_state=0).fit(frame, y), frame


@pytest.mark.parametrize("class_label", [0, 1])
def test_waterfall_leads_from_the_base_value_to_the_prediction(
    frame_search, class_label
):
    search, frame = frame_search
    display = ContributionDisplay.from_estimator(
        search, frame[:1], class_label=class_label, max_features=3
    )
    display.figure_.draw_without_rendering()
    starts = np.array([bar.get_x() for bar in display.artist_])
    ends = starts + [bar.get_width() for bar in display.artist_]
    assert_allclose(ends[1:], starts[:-1], atol=1e-12)
    assert_allclose(starts[-1], display.base_value)
    assert_allclose(ends[0], search.predict_proba(frame)[0, class_label], atol=1e-4)
    labels = [text.get_text() for text in display.ax_.get_yticklabels()]
    assert labels[0].replace(r"\$", "$") == f"colour = {frame['colour'][0]}"
    assert labels[-1] == "4 more"


def test_dots_are_the_contributions_coloured_by_rank(frame_search):
    search, frame = frame_search
    rows = frame[:6]
    display = ContributionDisplay.from_estimator(search, rows)
    display.figure_.draw_without_rendering()
    names = [t.get_text().replace(r"\$", "$") for t in display.ax_.get_yticklabels()]
    contributions = search.explain_predictions(rows).contributions[..., 1]
    expected = contributions[:, frame.columns.get_indexer(names)].T
    assert_allclose(display.artist_.get_offsets()[:, 0], expected.ravel())
    colours = display.artist_.get_array().filled(np.nan).reshape(expected.shape)
    assert_allclose(colours[names.index("b")], (rows["b"].rank() - 0.5) / 4)
    assert np.isnan(colours[names.index("colour")]).all()
    with pytest.raises(ValueError, match=r"one of \[0, 1\], got 'yes'"):
        ContributionDisplay.from_estimator(search, rows[:1], class_label="yes")


def test_importances_need_a_built_in_space():
    with pytest.raises(ValueError, match="permutation_importance"):
        FeatureImportanceDisplay.from_estimator(fit_tree_search())
