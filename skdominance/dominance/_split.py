"""Cross-validation of pairs, with disjoint training and test solutions."""

from collections.abc import Iterator
from numbers import Integral
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import (
    check_array,
    check_consistent_length,
    check_random_state,
    check_scalar,
)

from skdominance._validation import Seed
from skdominance.dominance._objective_values import Indices
from skdominance.dominance._pairs import split_pairs


class PairKFold(BaseCrossValidator):
    """K-fold cross-validation of pairs, split by solution.

    The solutions are assigned to the folds in round-robin order. The test pairs have
    both solutions in the fold and the training pairs have neither; other pairs are
    dropped. No test solution therefore occurs in any training pair.

    Parameters
    ----------
    n_splits : int, default=5
        The number of folds, at least 2.
    shuffle : bool, default=False
        Whether to assign the solutions in random order instead of index order.
    random_state : int, RandomState instance or None, default=None
        Seeds the order when `shuffle` is true.

    Examples
    --------
    >>> from skdominance.dominance import PairKFold, make_pairs
    >>> P, y, index = make_pairs([[0], [1], [2], [3]], [0.0, 0.1, 0.2, 0.3])
    >>> for train, test in PairKFold(2).split(P, y, groups=index):
    ...     print(index[train], index[test])
    [[1 3]] [[0 2]]
    [[0 2]] [[1 3]]
    """

    __metadata_request__split: ClassVar[dict[str, bool]] = {"groups": True}

    def __init__(
        self, n_splits: int = 5, *, shuffle: bool = False, random_state: Seed = None
    ) -> None:
        check_scalar(n_splits, "n_splits", Integral, min_val=2)
        if random_state is not None and not shuffle:
            raise ValueError("random_state has no effect unless shuffle=True.")
        self.n_splits = n_splits
        self.shuffle = shuffle
        self.random_state = random_state

    def split(
        self, X: ArrayLike, y: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Iterator[tuple[Indices, Indices]]:
        """Yield the rows of the training pairs and of the test pairs of each fold.

        Parameters
        ----------
        X : array-like of shape (n_pairs, n_features)
            The pairs.
        y : array-like of shape (n_pairs,), default=None
            Ignored.
        groups : array-like of shape (n_pairs, 2), default=None
            Numbers or names that identify the two solutions of each pair, such as
            the index from :func:`make_pairs`. By default the two halves of each
            row of `X` identify them.

        Yields
        ------
        train, test : ndarray
            Row indices of `X`.
        """
        if groups is None:
            groups = split_pairs(check_array(X, input_name="X"))[1]
        index = np.asarray(groups)
        if index.ndim != 2 or index.shape[1] != 2:
            raise ValueError(
                "groups must name both solutions of each pair, in shape (n_pairs, 2), "
                f"got {index.shape}. Pass the index that make_pairs returns."
            )
        check_consistent_length(X, y, index)
        solutions, index = np.unique(index, return_inverse=True)
        folds = np.arange(len(solutions)) % self.n_splits
        if self.shuffle:
            check_random_state(self.random_state).shuffle(folds)
        folds = folds[index.reshape(-1, 2)]
        for fold in range(self.n_splits):
            n_in_fold = (folds == fold).sum(axis=1)
            train = np.flatnonzero(n_in_fold == 0)
            test = np.flatnonzero(n_in_fold == 2)
            if len(train) == 0 or len(test) == 0:
                raise ValueError(
                    f"With {len(index)} pairs of {len(solutions)} solutions, one of "
                    f"the {self.n_splits} folds has no pair to test or to train on. "
                    "Use fewer splits or more pairs, or shuffle=True."
                )
            yield train, test

    def get_n_splits(
        self, X: object = None, y: object = None, groups: object = None
    ) -> int:
        """Return the number of folds; the arguments are ignored."""
        return self.n_splits
