import re

import numpy as np
import pytest

from skdominance.optimize import SAMOEA

X = np.random.default_rng(0).random((24, 3))


def make_result(X, F, G=None, space=((0.0, 1.0),) * 3, **options):
    optimizer = SAMOEA(space, **options)
    optimizer.tell(X, F, G)
    return optimizer.result()


def test_the_summary_reports_the_recommendation_and_the_relevant_variables():
    F = np.column_stack([X[:, 0], 10 * X[:, 0] + 5 * X[:, 1]])
    directions = {"cost": "minimize", "life": "maximize"}
    result = make_result(X, F, X[:, 2] - 0.8, directions=directions)
    summary = result.summary()
    design = result.recommend()
    row = np.flatnonzero((design == X).all(axis=1))[0]
    assert f"24 evaluations: {(X[:, 2] <= 0.8).sum()} feasible" in summary.lines[0]
    assert re.search(f"row {row} .* x1 = {design[1]:.6g},", summary.lines[2])
    assert "probability 1.00" in summary.lines[3]
    design_section, model_section = summary.sections
    for expected, (measured, interval, _) in zip(
        F[row], design_section.rows, strict=True
    ):
        mean, margin = map(float, interval.split("±"))
        assert float(measured) == pytest.approx(expected, rel=1e-5)
        assert abs(mean - expected) <= margin + 1e-4 < 0.2
    assert [cells[0] for cells in model_section.rows] == ["1.00", "1.00"]
    assert model_section.rows[0][-1] == "cost: x0 100%"
    # The variances of the two terms are in the ratio 100 : 25.
    shares = re.fullmatch(r"life: x0 (\d+)%, x1 (\d+)%", model_section.rows[1][-1])
    assert int(shares[1]) == pytest.approx(80, abs=8)


def test_pure_noise_has_a_low_r2_and_its_standard_deviation():
    F = np.random.default_rng(1).normal(0, 5, 96)
    r2, noise, _ = make_result(np.tile(X, (4, 1)), F).summary().sections[-1].rows[0]
    assert float(r2) < 0.3
    assert float(noise) == pytest.approx(F.std(), rel=0.25)


@pytest.mark.parametrize("direction", ["minimize", "maximize"])
@pytest.mark.parametrize("step", [1, -1])
def test_progress_depends_on_the_order_of_the_evaluations(direction, step):
    points = X[np.argsort(X[:, 0])][::step]
    line = make_result(points, points[:, 0], directions=direction).summary().lines[1]
    values = np.sort(X[:, 0] if direction == "minimize" else -X[:, 0])
    if (direction == "maximize") == (step == 1):
        gain = (values[6] - values[0]) / (values[12] - values[0])
        assert line.startswith("Still improving")
        assert f"last 6 evaluations advanced the front by {gain:.1%}" in line
    else:
        assert line.startswith("Little progress")


@pytest.mark.parametrize(
    ("F", "G", "expected"),
    [
        ([1.0] + [np.nan] * 7, None, "at least 2 complete evaluations"),
        (range(8), [1.0] * 8, "No design is feasible yet"),
        (range(8), [9.0] * 7 + [-9.0], "first feasible design"),
        ([3.0] * 8, None, "f0: none stands out"),
    ],
)
def test_runs_without_a_front_or_a_trend(F, G, expected):
    assert expected in repr(make_result(X[:8], list(F), G).summary())


def test_names_and_choices_are_plain_text():
    name = "<script>\x1b[2J"
    points = [{name: "<b>", "x": x} for x in X[:6, 0]]
    space = {name: ["<b>"], "x": (0.0, 1.0)}
    result = make_result(points, X[:6, 0], space=space, directions={"<i>": "minimize"})
    assert "\x1b" not in repr(result.summary())
    html = result.summary()._repr_html_()
    assert "&lt;script&gt;\\x1b[2J = &lt;b&gt;" in html
    assert "<i>" not in html
