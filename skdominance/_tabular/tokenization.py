"""Tokenize free text and count its tokens."""

import re
from array import array
from collections import defaultdict
from itertools import count

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer

_CJK = r"\u3040-\u30ff\u3400-\u9fff"
# The prefix of a code such as "AB123", a word, or any other character, such as "£" or
# a Chinese or Japanese one.
_TOKEN = re.compile(rf"\b[a-z]+(?=\d+\b)|[^\W_{_CJK}]+|\S")
_N_BUCKETS = 2**18  # hash buckets, the width of a count matrix


def tokenize_text(text: str) -> list[str]:
    return _TOKEN.findall(text.casefold())


def count_tokens(texts: list[str]) -> sparse.csr_array:
    """Return hashed token counts of shape (len(texts), _N_BUCKETS).

    Hashing needs no vocabulary, so a row's counts are independent of the other rows.
    """
    vectorizer = HashingVectorizer(
        analyzer=tokenize_text, n_features=_N_BUCKETS, alternate_sign=False, norm=None
    )
    # Splitting at whitespace is much faster than `_TOKEN`, so that pattern is applied
    # only once to each distinct word.
    vocabulary: dict[str, int] = defaultdict(count().__next__)
    vocabulary[""]  # HashingVectorizer needs at least one document
    words = array("i")
    ends = array("i", [0])
    for text in texts:
        words.extend(map(vocabulary.__getitem__, text.split()))
        ends.append(len(words))
    word_counts = sparse.csr_array(
        (np.ones(len(words)), words, ends), shape=(len(texts), len(vocabulary))
    )
    return (word_counts @ vectorizer.transform(vocabulary)).sorted_indices()


class TokenCounts:
    """The token counts of `texts`, each computed when it is first indexed.

    A search with a short time limit may use only a sample of the rows.
    """

    def __init__(self, texts: list[str]) -> None:
        self._texts = texts
        # Each text's row in the matrix, or -1. Threads replace the pair atomically.
        self._cache = np.full(len(texts), -1), sparse.csr_array((0, _N_BUCKETS))

    def __getitem__(self, indices: np.ndarray) -> sparse.csr_array:
        rows, counts = self._cache
        if len(new := np.unique(indices[rows[indices] < 0])):
            rows = rows.copy()
            rows[new] = counts.shape[0] + np.arange(len(new))
            added = count_tokens([self._texts[index] for index in new])
            counts = sparse.vstack([counts, added], format="csr")
            self._cache = rows, counts
        return counts[rows[indices]]
