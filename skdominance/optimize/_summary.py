"""Build the one-screen summary of an optimisation run."""

from collections.abc import Sequence

import moocore
import numpy as np

from skdominance._gp.output_warping import compute_robust_scale
from skdominance._rendering import Section, Summary
from skdominance.optimize._result import OptimizeResult
from skdominance.pareto import is_nondominated

# Mean gain of the front, as a fraction of each objective's distance from its best to
# its median value, above which a run is still improving.
_MIN_GAIN = 0.01
_MIN_RELEVANCE = 0.02  # smaller shares of an objective's variation are not listed


def build_summary(result: OptimizeResult) -> Summary:
    """Describe the progress, the recommended design and the model of `result`."""
    predictor = result._predictor
    history = predictor.history
    lines = [
        f"{len(result.F)} evaluations: {history.feasible.sum()} feasible, "
        f"{len(result.errors)} failed, {len(result.pareto_indices)} on the front."
    ]
    if history.succeeded.sum() < 2:
        return Summary([*lines, "A model needs at least 2 complete evaluations."], [])
    variables = predictor.variable_names or predictor.point_format.space.variables
    names = result.objective_names or [f"f{i}" for i in range(result.F.shape[1])]
    diagnostics = result._diagnostics
    model_rows = [
        [
            f"{diagnostics.loo_r2[column]:.2f}",
            f"{diagnostics.noise_std[column]:.2g}",
            f"{name}: {_describe_relevance(predictor.relevance[:, column], variables)}",
        ]
        for column, name in enumerate(names)
    ]
    model_section = Section(
        "Model (trust its intervals and relevances less where R² is far below 1)",
        model_rows,
        ["Leave-one-out R²", "Noise std", "Objective: relevance of the variables"],
    )
    if not len(result.predicted_pareto_indices):
        return Summary([*lines, "No design is feasible yet."], [model_section])

    row = result._find_recommended_row()
    design = result.X[row]
    items = (
        design.items()
        if isinstance(design, dict)
        else zip(variables, design, strict=True)
    )
    settings = [
        f"{name} = {value:.6g}" if isinstance(value, float) else f"{name} = {value}"
        for name, value in items
    ]
    lines += [
        _describe_progress(result),
        f"Recommended: row {row} (trial_id {history.labels[row]}), with "
        f"{', '.join(settings)}.",
    ]
    if result.G.size:
        probability = result.predict_feasibility(design)[0]
        lines.append(f"It meets the constraints with probability {probability:.2f}.")
    mean, std = result.predict(design, return_std=True)
    design_rows = [
        [
            f"{result.F[row, column]:.6g}",
            f"{mean[0, column]:.6g} ± {1.96 * std[0, column]:.2g}",
            f"{name} ({result.directions[column]})",
        ]
        for column, name in enumerate(names)
    ]
    header = ["Measured", "Predicted, 95 % interval", "Objective"]
    return Summary(
        lines, [Section("Recommended design", design_rows, header), model_section]
    )


def _describe_relevance(shares: np.ndarray, variables: Sequence[str]) -> str:
    """List the variables with at least `_MIN_RELEVANCE`, by descending share."""
    return (
        ", ".join(
            f"{variables[index]} {shares[index]:.0%}"
            for index in np.argsort(-shares)
            if shares[index] >= _MIN_RELEVANCE
        )
        or "none stands out"
    )


def _describe_progress(result: OptimizeResult) -> str:
    """Compare the front with the front before the last quarter of the evaluations.

    The gain is the IGD+ of the earlier rows from the current front, on denoised values.
    """
    is_feasible = result._predictor.history.feasible
    n_recent = max(len(is_feasible) // 4, 1)
    n_earlier = is_feasible[:-n_recent].sum()
    if not n_earlier:
        return "Still improving: the first feasible design is among the last rows."
    F = result._predictor.denoised[0][is_feasible]
    F = F / [compute_robust_scale(column) or 1.0 for column in F.T]
    gain = moocore.igd_plus(F[:n_earlier], ref=F[is_nondominated(F)])
    return (
        f"{'Still improving' if gain > _MIN_GAIN else 'Little progress'}: the last "
        f"{n_recent} evaluations advanced the front by {gain:.1%} of the distance from "
        "the median to the best value."
    )
