"""Everything that is fixed before the first evaluation."""

from dataclasses import dataclass, field

from skdominance.model_selection._data import Dataset
from skdominance.model_selection._evaluation._base import Evaluator
from skdominance.model_selection._policies import SingleModelPolicy
from skdominance.model_selection._records import CVResult, Params, StoppingCriteria
from skdominance.model_selection._scoring import Scoring
from skdominance.model_selection._spaces._base import ModelSpace
from skdominance.model_selection._split_plan import Rung, SplitPlan


@dataclass
class SearchContext:
    """The data, space and splits of one search. It is all that a worker needs."""

    data: Dataset
    scoring: Scoring
    space: ModelSpace
    policy: SingleModelPolicy
    plan: SplitPlan
    return_train_score: bool = False
    _evaluators: dict[int, Evaluator] = field(default_factory=dict, init=False)

    def make_evaluator(self, rung: Rung) -> Evaluator:
        objective = self.space.objective_type(self.data, self.scoring, rung)
        return self.space.make_evaluator(objective, self.return_train_score)

    def get_evaluator(self, n_resources: int) -> Evaluator:
        """Return the evaluator of the rung with `n_resources` rows.

        Only the most recent one is kept, since it holds a cache of folds.
        """
        if (evaluator := self._evaluators.get(n_resources)) is None:
            rung = next(r for r in self.plan.rungs if len(r.rows) == n_resources)
            evaluator = self.make_evaluator(rung)
            self._evaluators = {n_resources: evaluator}
        return evaluator

    def evaluate_params(
        self,
        evaluator: Evaluator,
        params: Params,
        criteria: StoppingCriteria | None = None,
        fold_indices: range | None = None,
    ) -> CVResult:
        n_train = max(len(train) for train, _ in evaluator.splits)
        estimator = self.space.build_candidate(params, n_train, self.plan.seed)
        return evaluator.evaluate(estimator, criteria, fold_indices)

    def clear_caches(self) -> None:
        self._evaluators = {}

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_evaluators": {}}
