"""The IDA benchmark collection, with its original train/test partitions."""

from __future__ import annotations

import os
from pathlib import Path

import numpy as np
from scipy.io import loadmat
from sklearn.datasets import fetch_file, get_data_home
from sklearn.utils import Bunch

_URL = (
    "https://github.com/tdiethe/gunnar_raetsch_benchmark_datasets"
    "/raw/master/benchmarks.mat"
)
_SHA256 = "47c19e4bc4716edc4077cfa5ea61edf4d02af4ec51a0ecfe035626ae8b561c75"
_NAMES = (
    "banana",
    "breast_cancer",
    "diabetis",
    "flare_solar",
    "german",
    "heart",
    "image",
    "ringnorm",
    "splice",
    "thyroid",
    "titanic",
    "twonorm",
    "waveform",
)


def fetch_ida(
    name: str,
    *,
    data_home: str | os.PathLike[str] | None = None,
    return_X_y: bool = False,
) -> Bunch | tuple[np.ndarray, np.ndarray]:
    """Load one of the 13 two-class IDA benchmark sets and its partitions.

    The first call downloads the whole collection, one file, and later calls read
    that copy. Its checksum is verified each time.

    Parameters
    ----------
    name : str
        One of "banana", "breast_cancer", "diabetis", "flare_solar", "german",
        "heart", "image", "ringnorm", "splice", "thyroid", "titanic", "twonorm" and
        "waveform".
    data_home : str or path-like, default=None
        The directory in which ``ida/benchmarks.mat`` is kept. None means
        :func:`sklearn.datasets.get_data_home`.
    return_X_y : bool, default=False
        Whether to return only ``(data, target)``.

    Returns
    -------
    dataset : :class:`~sklearn.utils.Bunch` or tuple of two ndarrays
        Unless `return_X_y` is set, it has these fields:

        data : ndarray of shape (n_samples, n_features)
            The features.
        target : ndarray of shape (n_samples,)
            The classes, -1 and 1.
        splits : list of (train, test)
            The zero-based rows of each partition, usable as ``cv``. There are 100,
            or 20 for "image" and "splice".

    References
    ----------
    G. Rätsch, T. Onoda and K.-R. Müller, "Soft Margins for AdaBoost", Machine
    Learning 42(3), 2001. The file is T. Diethe's copy, doi:10.5281/zenodo.18110.

    Examples
    --------
    >>> from sklearn.model_selection import cross_val_score
    >>> from sklearn.svm import SVC
    >>> from skdominance.datasets import fetch_ida
    >>> X, y, splits = fetch_ida("banana").values()  # doctest: +SKIP
    >>> cross_val_score(SVC(), X, y, cv=splits).shape  # doctest: +SKIP
    (100,)
    """
    if name not in _NAMES:
        raise ValueError(f"name must be one of {', '.join(_NAMES)}; got {name!r}.")
    directory = Path(get_data_home(data_home)) / "ida"
    directory.mkdir(exist_ok=True)
    path = fetch_file(_URL, folder=directory, sha256=_SHA256)
    fields = loadmat(path, variable_names=[name])[name][0, 0]

    # MATLAB counts rows from 1.
    train, test = (fields[part].astype(np.intp) - 1 for part in ("train", "test"))
    # The file holds each distinct row once; only its partitions repeat them.
    partitions = np.hstack([train, test])
    labels = fields["t"].ravel().astype(np.int64)
    n_copies = np.bincount(partitions[0], minlength=len(labels)).clip(min=1)
    X = fields["x"].astype(np.float64).repeat(n_copies, axis=0)
    y = labels.repeat(n_copies)
    if return_X_y:
        return X, y
    splits = [
        tuple(np.split(_map_to_duplicates(partition, n_copies), [train.shape[1]]))
        for partition in partitions
    ]
    return Bunch(data=X, target=y, splits=splits)


def _map_to_duplicates(rows: np.ndarray, n_copies: np.ndarray) -> np.ndarray:
    """Map indices of distinct rows to indices into ``X.repeat(n_copies, axis=0)``.

    The k-th occurrence of row r in `rows` maps to copy ``k % n_copies[r]`` of r.
    """
    rank = rows.argsort(kind="stable").argsort()
    occurrence_index = rank - np.searchsorted(np.sort(rows), rows)
    return (n_copies.cumsum() - n_copies)[rows] + occurrence_index % n_copies[rows]
