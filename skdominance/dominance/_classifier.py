"""The estimator that learns dominance from evaluated solutions."""

from collections.abc import Callable, Sequence
from itertools import islice
from numbers import Integral, Real
from traceback import walk_stack
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import (
    BaseEstimator,
    OneToOneFeatureMixin,
    TransformerMixin,
    clone,
    is_classifier,
    is_regressor,
)
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, check_array, check_random_state, check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data

from skdominance._directions import Directions
from skdominance._threads import limit_blas_threads
from skdominance._validation import Seed, draw_seed
from skdominance.dominance._models._inference import (
    RelationModel,
    compare_with_front,
    predict_pair_proba,
    predict_ranks,
    select_most_probable,
)
from skdominance.dominance._models._pair_model import PairModel
from skdominance.dominance._models._value_model import ValueModel
from skdominance.dominance._objective_values import (
    LABELS,
    Array,
    Indices,
    ObjectiveValues,
    compute_balanced_accuracy,
    read_objective_values,
)
from skdominance.dominance._pairs import (
    find_first_occurrences,
    iter_pair_blocks,
    select_pairs,
)
from skdominance.dominance._variables import VariableEncoder
from skdominance.surrogates import MAX_SAMPLES

_MAX_RANKED_SOLUTIONS = 20_000  # their boolean dominance matrix takes 400 MB
_MAX_SCORED_BLOCKS = 20  # of 100,000 pairs each: all pairs of 2,000 solutions
_PAIR_CLASSIFIER_USAGE = (
    "To use a classifier such as SVC, write DominanceClassifier(SVC()).fit(X, F), or "
    "fit it, alone or in a pipeline, on P, y, _ = make_pairs(X, F)."
)


def contains_classifier(step: object) -> bool:
    """Return whether `step` is a DominanceClassifier, or a Pipeline with one."""
    if isinstance(step, Pipeline):
        return any(contains_classifier(inner) for _, inner in step.steps)
    return isinstance(step, DominanceClassifier)


def _is_step_of_classifier_pipeline() -> bool:
    """Return whether the nearest calling Pipeline.fit ends in a classifier.

    Pipeline tells a step nothing about the next, so the call stack is the only source.
    """
    for frame, _ in walk_stack(None):
        if frame.f_code.co_name == "fit":
            caller = frame.f_locals.get("self")
            if isinstance(caller, Pipeline):
                return is_classifier(caller) and contains_classifier(caller)
    return False


def _clone_with_seeds(
    estimator: BaseEstimator, rng: np.random.RandomState
) -> BaseEstimator:
    """Return a clone whose unset seeds, nested ones too, are drawn from `rng`."""
    seeds = {
        name: draw_seed(rng)
        for name, value in estimator.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    }
    return clone(estimator).set_params(**seeds)


def _compute_imbalance_ratio(objective_values: ObjectiveValues) -> float:
    """Return the ratio of nondominated pairs to dominating pairs, at least 1."""
    pairs = next(iter_pair_blocks(len(objective_values)))
    is_ordered = objective_values.compute_relations(*pairs.T) != 0
    return max((~is_ordered).sum() / (is_ordered.sum() + 1), 1.0)


def _subsample_rows(rows: Indices, on_front: NDArray[np.bool_], size: int) -> Indices:
    """Return `size` of the shuffled indices `rows`, in ascending order.

    Up to 75 % of `size` is reserved for rows where the mask `on_front` is true.
    """
    reserved = on_front[rows] & (np.cumsum(on_front[rows]) <= size - size // 4)
    priority = np.where(reserved, 0, 1 + on_front[rows])
    return np.sort(rows[np.argsort(priority, kind="stable")[:size]])


class DominanceClassifier(TransformerMixin, BaseEstimator):
    """Predict which of two solutions dominates, without evaluating either.

    Solutions are the rows of an array or a data frame, or a list of dicts. Named
    variables are matched by name. One that holds text, or has a categorical dtype, is
    categorical; a named one may be absent from some solutions.

    Parameters
    ----------
    estimator : classifier, regressor or None, default=None
        None fits one Gaussian process per objective, which needs no scaling.
        A regressor is likewise fitted to each objective; its probabilities are 0
        or 1 unless its ``predict`` takes ``return_std``. A classifier is trained
        on pairs in both orders, with ``2 * n_features`` columns. Either gets plain
        arrays, and any scaling or resampling belongs inside it.
    directions : str, sequence of str or dict, default=None
        "minimize" or "maximize", for all objectives or for each. None minimises.
        A dict by name also selects the objectives from the columns of `y`.
    n_constraints : int, default=0
        How many of the last columns of `y` are constraint values or violations,
        satisfied if <= 0. A feasible solution dominates an infeasible one, and
        of two infeasible ones the smaller total violation dominates.
    balance : float, default=0.25
        The exponent of the class weights in the default model's :meth:`compare`:
        0 gives the most probable relation, and 1 aims at equal recall of all three.
    difference_features : bool, default=False
        Whether a classifier also gets the first solution minus the second.
    max_pairs : int or None, default=10_000
        The maximum number of training pairs for a classifier, each used in both
        orders. They are sampled as in :func:`~skdominance.dominance.make_pairs`.
    max_samples : int, default=2000
        The maximum number of training solutions for the default model, at most
        10,000. Larger inputs are subsampled at random, with up to 75 % of the
        subsample reserved for the Pareto front.
    random_state : int, RandomState instance or None, default=None
        Seeds those samples, and any `random_state` that `estimator` leaves unset.

    Attributes
    ----------
    classes_ : ndarray of shape (3,)
        -1, 0 and 1, the order of the columns of :meth:`predict_proba` and
        :meth:`compare_proba`.
    front_ : ndarray of shape (n_front, n_features_in_)
        The training solutions that no other dominates.
    front_indices_ : ndarray of shape (n_front,)
        Their indices in the training data.
    sample_indices_ : ndarray of shape (n_used,)
        The indices of the training rows that the model was fitted to.
    n_objectives_ : int
        The number of objectives.
    objective_names_ : list of str or None
        Their names, if `y` or `directions` had any.
    n_features_in_ : int
        The number of variables.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `X` had string column names.

    Examples
    --------
    >>> from skdominance.datasets import make_zdt_population
    >>> from skdominance.dominance import DominanceClassifier
    >>> X, F = make_zdt_population("zdt1", n_var=3, generation=2, random_state=0)
    >>> clf = DominanceClassifier(random_state=0).fit(X, F)
    >>> A = [[0.2, 0.1, 0.1], [0.2, 0.1, 0.1]]
    >>> B = [[0.3, 0.8, 0.8], [0.9, 0.1, 0.1]]
    >>> clf.compare(A, B)
    array([1, 0])
    >>> clf.rank(B + A[:1])
    array([1, 0, 0])
    >>> clf.predict_proba(B[:1]).round(2)
    array([[1., 0., 0.]])
    """

    def __init__(
        self,
        estimator: BaseEstimator | None = None,
        *,
        directions: Directions = None,
        n_constraints: int = 0,
        balance: float = 0.25,
        difference_features: bool = False,
        max_pairs: int | None = 10_000,
        max_samples: int = 2000,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.directions = directions
        self.n_constraints = n_constraints
        self.balance = balance
        self.difference_features = difference_features
        self.max_pairs = max_pairs
        self.max_samples = max_samples
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from evaluated solutions.

        Parameters
        ----------
        X : array-like of shape (n_solutions, n_features)
            The solutions.
        y : array-like of shape (n_solutions, n_columns) or (n_solutions,)
            Their objective values F, followed by `n_constraints` constraint values.
            A row without any objective (NaN) has failed, and every success dominates
            it. If only some values of a row are missing, the others are used.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        check_scalar(self.balance, "balance", Real, min_val=0, max_val=1)
        X_original, solutions = self._encode_solutions(X, reset=True)
        objective_values = self._check_targets(y, len(solutions))
        values = objective_values.values
        is_class_like = values.shape[1] == 1 and not (values % 1).any()
        if not is_class_like and _is_step_of_classifier_pipeline():
            raise ValueError(
                "The classifier after DominanceClassifier in this Pipeline would get "
                f"the objective values as its class labels. {_PAIR_CLASSIFIER_USAGE}"
            )
        if (n_complete := objective_values.succeeded.sum()) < 2:
            raise ValueError(
                f"y has {n_complete} sample(s) without NaN or infinity, and at least 2 "
                "are needed. Evaluate more solutions."
            )
        # Duplicate evaluations would inflate the estimated probability of ties.
        rows = np.unique(find_first_occurrences(np.hstack([solutions, values])))
        on_front = objective_values.rank() == 0
        self._model, self.sample_indices_ = self._fit_model(
            solutions, objective_values, rows, on_front
        )
        ratio = _compute_imbalance_ratio(objective_values[objective_values.comparable])
        weight = ratio**self.balance if self.estimator is None else 1.0
        self._class_weights = [weight, 1.0, weight]
        self.front_indices_ = rows[on_front[rows]]
        self.front_ = X_original[self.front_indices_]
        self._front = solutions[self.front_indices_]
        self._front_values = values[self.front_indices_]
        self._column_names = objective_values.names
        self.objective_names_ = self._column_names and list(
            self._column_names[: objective_values.n_objectives]
        )
        self.n_objectives_ = objective_values.n_objectives
        self.classes_ = LABELS.copy()
        return self

    def _check_targets(
        self, y: ArrayLike | None, n_solutions: int, names: Sequence[str] | None = None
    ) -> ObjectiveValues:
        if y is None:
            raise ValueError(
                "DominanceClassifier requires y to be passed, but the target y is "
                "None. Pass the solutions' objective values."
            )
        values = np.asarray(y)
        if values.ndim == 1 and values.dtype.kind in "iu" and set(values) <= {-1, 0, 1}:
            # Pairs have an even column count, so otherwise a 0/1 y is an objective.
            could_be_pairs = self.n_features_in_ % 2 == 0 or len(values) != n_solutions
            if could_be_pairs or -1 in values:
                raise ValueError(
                    "y looks like pair labels (-1, 0, 1), but DominanceClassifier "
                    "needs objective values. Use LatentDominanceClassifier on "
                    "labelled pairs; if y is an objective, pass it as floats. "
                    + _PAIR_CLASSIFIER_USAGE
                )
        return read_objective_values(
            y, n_solutions, self.directions, self.n_constraints, names
        )

    def _fit_model(
        self,
        X: Array,
        objective_values: ObjectiveValues,
        rows: Indices,
        on_front: NDArray[np.bool_],
    ) -> tuple[RelationModel, Indices]:
        """Fit the model for `estimator`; return it and its training row indices."""
        size = self.max_samples
        rng = check_random_state(self.random_state)
        check_scalar(size, "max_samples", Integral, min_val=2, max_val=MAX_SAMPLES)
        if self.estimator is None:
            rows = _subsample_rows(rng.permutation(rows), on_front, size)
            with limit_blas_threads():
                return ValueModel(None, X[rows], objective_values[rows]), rows
        is_estimator = hasattr(self.estimator, "__sklearn_tags__")
        if is_estimator and is_regressor(self.estimator):
            regressor = _clone_with_seeds(self.estimator, rng)
            return ValueModel(regressor, X[rows], objective_values[rows]), rows
        if is_estimator and is_classifier(self.estimator):
            rows = rows[objective_values.comparable[rows]]
            pairs = rows[select_pairs(objective_values[rows], self.max_pairs, rng)]
            if len(pairs) == 0:
                raise ValueError("A classifier needs at least 2 different solutions.")
            classifier = _clone_with_seeds(self.estimator, rng)
            model = PairModel(
                classifier, X, objective_values, pairs, self.difference_features
            )
            return model, np.unique(pairs)
        raise TypeError(
            "estimator must be a classifier, a regressor or None, got "
            f"{self.estimator!r}."
        )

    def _check_solutions(self, X: ArrayLike) -> Array:
        return self._encode_solutions(X)[1]

    def _encode_solutions(
        self, X: ArrayLike, reset: bool = False
    ) -> tuple[np.ndarray, Array]:
        """Return `X` as an array of its original values, and encoded as floats."""
        if reset:
            self._encoder = VariableEncoder.from_data(X)
        else:
            check_is_fitted(self, "front_")
        if self._encoder is None:
            rows = validate_data(self, X, dtype=np.float64, reset=reset)
            return rows, rows
        if reset:
            names = self._encoder.names
            self.n_features_in_ = len(names)
            self.__dict__.pop("feature_names_in_", None)
            if self._encoder.is_named:
                self.feature_names_in_ = np.array(names, dtype=object)
        X_original, encoded = self._encoder.encode_table(X)
        return X_original, check_array(encoded, input_name="X")

    def compare_proba(self, A: ArrayLike, B: ArrayLike) -> Array:
        """Return the probability of each relation, row by row.

        Parameters
        ----------
        A, B : array-like of shape (n_pairs, n_features)
            The first and the second solution of each pair.

        Returns
        -------
        ndarray of shape (n_pairs, 3)
            The probabilities that B dominates, that neither does and that A does.
        """
        A = self._check_solutions(A)
        B = self._check_solutions(B)
        if len(A) != len(B):
            raise ValueError(
                f"A and B must have the same shape, got {A.shape} and {B.shape}. "
                "They are compared row by row; repeat a row to compare it with many."
            )
        rows = np.arange(len(A))
        return predict_pair_proba(
            self._model, np.concatenate([A, B]), rows, len(A) + rows
        )

    def compare(self, A: ArrayLike, B: ArrayLike) -> Indices:
        """Return the relation, row by row.

        It is the most probable one, after class weighting by `balance`.
        Swapping `A` and `B` negates the result, and equal rows give 0.

        Parameters
        ----------
        A, B : array-like of shape (n_pairs, n_features)
            The first and the second solution of each pair.

        Returns
        -------
        ndarray of shape (n_pairs,)
            1 where A dominates, -1 where B dominates, 0 where neither does.
        """
        return select_most_probable(self.compare_proba(A, B) * self._class_weights)

    def predict_proba(self, X: ArrayLike) -> Array:
        """Return the probability of each relation with the training front.

        The default model compares the distribution of a row's measurement, noise
        included, with the measured objectives of the front.

        Parameters
        ----------
        X : array-like of shape (n_solutions, n_features)
            The solutions.

        Returns
        -------
        ndarray of shape (n_solutions, 3)
            In the order of `classes_`: the probabilities that a member of `front_`
            dominates the row, that the row is incomparable with all members, and that
            it dominates a member.
        """
        return self._compare_with_front(self._check_solutions(X))[0]

    def _compare_with_front(self, X: Array) -> tuple[Array, Indices]:
        return compare_with_front(self._model, X, self._front, self._front_values)

    def predict(self, X: ArrayLike) -> Indices:
        """Return each solution's most probable relation with the training front.

        `balance` is not applied, since false positives accumulate over the front.

        Parameters
        ----------
        X : array-like of shape (n_solutions, n_features)
            The solutions.

        Returns
        -------
        ndarray of shape (n_solutions,)
            -1 if a member of `front_` dominates the row, else 1 if the row
            dominates a member, else 0.
        """
        return LABELS[self.predict_proba(X).argmax(axis=1)]

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Append to each solution the front member that determines :meth:`predict`.

        That is the member most likely to dominate it, if one does; else the one it
        most likely dominates, if any; else the nearest by Euclidean distance.
        Ties are broken by distance.

        Parameters
        ----------
        X : array-like of shape (n_solutions, n_features)
            The solutions.

        Returns
        -------
        ndarray of shape (n_solutions, 2 * n_features)
            Each row, followed by its front member.
        """
        X_original, X = self._encode_solutions(X)
        member_indices = self._compare_with_front(X)[1]
        return np.hstack([X_original, self.front_[member_indices]])

    def get_feature_names_out(
        self, input_features: ArrayLike | None = None
    ) -> np.ndarray:
        """Return the names of the columns of :meth:`transform`.

        Parameters
        ----------
        input_features : array-like of str or None, default=None
            The names of the variables; by default those seen in :meth:`fit`.

        Returns
        -------
        ndarray of shape (2 * n_features,)
            The names with the prefix ``solution_``, then with the prefix ``front_``.
        """
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        prefixes = ("solution", "front")
        return np.array([f"{p}_{name}" for p in prefixes for name in names], object)

    def rank(self, X: ArrayLike) -> Indices:
        """Sort solutions into fronts by the most probable relation of each pair.

        Where the predictions form a cycle, the solutions with the fewest remaining
        dominators form the next front.

        Parameters
        ----------
        X : array-like of shape (n_solutions, n_features)
            At most 20,000 solutions.

        Returns
        -------
        ndarray of shape (n_solutions,)
            Each row's predicted front, 0 first.
        """
        X = self._check_solutions(X)
        if len(X) > _MAX_RANKED_SOLUTIONS:
            raise ValueError(
                f"rank compares all pairs and takes at most {_MAX_RANKED_SOLUTIONS} "
                f"solutions, got {len(X)}. Screen them with predict first."
            )
        return predict_ranks(self._model, X)

    def score(self, X: ArrayLike, y: ArrayLike) -> float:
        """Return the balanced accuracy of :meth:`compare` on the pairs within `X`.

        Each pair counts in both orders, so the order of the rows does not matter.
        Above 2,000 solutions, a fixed sample of two million pairs is scored.

        Parameters
        ----------
        X : array-like of shape (n_solutions, n_features)
            The solutions.
        y : array-like of shape (n_solutions, n_columns) or (n_solutions,)
            Their true values, laid out as in :meth:`fit`.

        Returns
        -------
        float
            The mean recall of the relations that occur; random guessing gives 1/3.
        """
        return self._score_with_metric(X, y, compute_balanced_accuracy)

    def _score_with_metric(
        self, X: ArrayLike, y: ArrayLike, metric: Callable[..., float]
    ) -> float:
        X = self._check_solutions(X)
        objective_values = self._check_targets(y, len(X), self._column_names)
        X = X[objective_values.comparable]
        objective_values = objective_values[objective_values.comparable]
        if len(X) < 2 or objective_values.n_objectives != self.n_objectives_:
            raise ValueError(
                f"Scoring needs at least 2 solutions with {self.n_objectives_} "
                f"objectives, got {len(X)} with {objective_values.n_objectives}."
            )
        pairs = np.concatenate(
            list(islice(iter_pair_blocks(len(X)), _MAX_SCORED_BLOCKS))
        )
        first, second = np.random.default_rng(0).permutation(len(X))[pairs.T]
        y_true = objective_values.compute_relations(first, second)
        proba = predict_pair_proba(self._model, X, first, second)
        y_pred = select_most_probable(proba * self._class_weights)
        return float(metric(np.append(y_true, -y_true), np.append(y_pred, -y_pred)))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.target_tags.required = True
        tags.target_tags.multi_output = True
        tags.target_tags.single_output = False
        return tags
