"""The evaluations on one rung, and their comparison."""

import numpy as np

from skdominance.model_selection._objective import ScoreObjective
from skdominance.model_selection._records import CVResult, Evaluation

#: Number of best evaluations that a candidate is raced against.
INCUMBENT_COUNT = 3
# Pruning margin, in standard deviations of the incumbents' values on one split.
_PRUNING_MARGIN = 0.5


class RungHistory:
    """Evaluations that share their splits, in the order of evaluation.

    Attributes
    ----------
    values, scores : ndarray of shape (n_evaluations, n_splits)
        Objective values (higher is better) and primary scores; NaN where not run.
    bias_variance : ndarray of shape (n_evaluations, 2)
    statuses : ndarray of shape (n_evaluations,)
        "complete", or the reason why the evaluation cannot be selected.
    ranking : ndarray
        Indices of the complete evaluations, by decreasing mean objective value.
    valid_split_mask : ndarray of shape (n_splits,)
        False for a split on which the score is undefined for every candidate.
    timed_out : bool
        Whether `max_time` ended the rung.
    """

    def __init__(self, objective: ScoreObjective) -> None:
        n_splits = len(objective.rung.splits)
        self.objective = objective
        self.evaluations: list[Evaluation] = []
        self.values = np.empty((0, n_splits))
        self.scores = np.empty((0, n_splits))
        self.bias_variance = np.empty((0, 2))
        self.statuses = np.empty(0, dtype=object)
        self.ranking = np.empty(0, dtype=np.intp)
        self.valid_split_mask = np.ones(n_splits, dtype=bool)
        self.timed_out = False
        #: The members and weights of the best average, until the next evaluation.
        self.cached_ensemble: tuple[list[Evaluation], list[float]] | None = None
        self._was_fitted = np.zeros(n_splits, dtype=bool)

    @property
    def ranked_evaluations(self) -> list[Evaluation]:
        return [self.evaluations[index] for index in self.ranking]

    @property
    def example_scores(self) -> dict[str, float]:
        """One fold's test scores, whose keys are the metrics that a scorer returns."""
        folds = self.evaluations[self.ranking[0]].result.folds
        return max((fold.test_scores for fold in folds), key=len)

    def get_fold_values(self, result: CVResult) -> tuple[np.ndarray, np.ndarray]:
        """Return the objective value and the primary score on each split, or NaN."""
        values, scores = np.full((2, len(self._was_fitted)), np.nan)
        scores[: len(result.folds)] = self.objective.get_scores(result.folds)
        for index, fold in enumerate(result.folds):
            values[index] = scores[index] if fold.loss is None else -fold.loss
        return values, scores

    def add_evaluation(self, evaluation: Evaluation) -> None:
        evaluations = [*self.evaluations, evaluation]
        new_values, new_scores = self.get_fold_values(evaluation.result)
        values = np.vstack([self.values, new_values])
        scores = np.vstack([self.scores, new_scores])
        for index, fold in enumerate(evaluation.result.folds):
            self._was_fitted[index] |= bool(fold.test_scores)
        is_undefined = self._was_fitted & np.isnan(scores).all(axis=0)
        valid_mask = ~is_undefined | is_undefined.all()
        results = [item.result for item in evaluations]
        statuses = np.array([r.stop_reason or "complete" for r in results], object)
        was_run = np.arange(len(valid_mask)) < np.c_[[len(r.folds) for r in results]]
        is_invalid = ~np.isfinite(scores + values) & was_run & valid_mask
        statuses[is_invalid.any(axis=1)] = "failed"
        complete = np.flatnonzero(statuses == "complete")
        means = values[complete][:, valid_mask].mean(axis=1)
        terms = self.objective.compute_bias_variance(evaluation.result)
        # One update, so that Ctrl-C cannot leave the attributes inconsistent.
        vars(self).update(
            evaluations=evaluations,
            values=values,
            scores=scores,
            bias_variance=np.vstack([self.bias_variance, terms]),
            statuses=statuses,
            ranking=complete[np.argsort(-means, kind="stable")],
            valid_split_mask=valid_mask,
            cached_ensemble=None,
        )

    def estimate_losses(self) -> np.ndarray:
        """Return minus each mean objective value, or NaN for a failed candidate.

        A pruned candidate is assumed to trail the incumbents on the remaining splits by
        its mean difference on the evaluated ones.
        """
        values = self.values[:, self.valid_split_mask]
        losses = np.full(len(values), np.nan)
        if len(incumbents := self.ranking[:INCUMBENT_COUNT]):
            mask = (self.statuses == "complete") | (self.statuses == "pruned")
            reference = values[incumbents].mean(axis=0)
            fold_counts = np.maximum(np.isfinite(values[mask]).sum(axis=1), 1)
            differences = np.nansum(reference - values[mask], axis=1) / fold_counts
            losses[mask] = differences - reference.mean()
        return losses

    def get_pareto_objectives(self, indices: np.ndarray) -> np.ndarray:
        """Return the minimised objectives that define the Pareto front."""
        values = self.values[indices][:, self.valid_split_mask]
        losses = -values.mean(axis=1, keepdims=True)
        terms = self.bias_variance[indices]
        if not np.isfinite(terms).all():
            return losses
        if self.objective.is_additive:
            # Round, so that equal sums taken in another order do not dominate.
            mantissas, exponents = np.frexp(terms)
            return np.ldexp(mantissas.astype(np.float32).astype(np.float64), exponents)
        return np.column_stack([losses, terms[:, 1]])

    def compute_pruning_thresholds(self, incumbents: np.ndarray) -> list[float]:
        """Return the cumulative objective values below those of all `incumbents`."""
        if len(incumbents) < INCUMBENT_COUNT:
            return []
        values = np.nan_to_num(self.values[incumbents])
        noise = (values - values.mean(axis=0))[:INCUMBENT_COUNT].std()
        totals = values.cumsum(axis=1).min(axis=0) - _PRUNING_MARGIN * noise
        return (totals - 1e-12 * np.abs(totals))[:-1].tolist()

    def compute_paired_differences(
        self, results: list[CVResult]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each result's loss minus the first one's, and its standard error."""
        losses, weights = self._compute_unit_losses(results)
        weights = weights / weights.sum()
        differences = losses - losses[0]
        means = differences @ weights
        n_units = np.count_nonzero(weights)
        variances = (differences - means[:, None]) ** 2 @ weights**2
        errors = np.sqrt(variances * n_units / max(1, n_units - 1))
        return means, errors + 1e-12 * np.abs(losses[0]).max()

    def _compute_unit_losses(
        self, results: list[CVResult]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return losses of shape (n_results, n_units), and the weight of each unit.

        Units are independent: groups, rows or, without per-row losses, splits.
        """
        decomposer = self.objective.decomposer
        predictions = [result.predictions for result in results]
        if not (self.objective.is_additive and decomposer and all(predictions)):
            values = np.array([self.get_fold_values(result)[0] for result in results])
            losses = -values[:, self.valid_split_mask]
            return losses, np.ones(losses.shape[1])
        row_losses = np.array(list(map(decomposer.compute_row_losses, predictions)))
        weights = decomposer.weights
        if (groups := self.objective.data.groups) is None:
            return row_losses, weights
        groups = groups[decomposer.rows]
        totals = np.bincount(groups, weights)
        sums = np.array([np.bincount(groups, row * weights) for row in row_losses])
        return sums / np.where(totals > 0, totals, 1.0), totals
