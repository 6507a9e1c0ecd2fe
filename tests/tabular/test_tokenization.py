import numpy as np
from sklearn.feature_extraction.text import HashingVectorizer

from skdominance._tabular.tokenization import TokenCounts, count_tokens, tokenize_text


def test_counts_match_hashing_vectorizer():
    texts = ["The cat, the  CAT!", "", "wifi|gym_pool\tAB12 \u00a35", "天地 人a"]
    counts = count_tokens(texts)
    oracle = HashingVectorizer(
        analyzer=tokenize_text,
        n_features=counts.shape[1],
        alternate_sign=False,
        norm=None,
    )
    assert (counts != oracle.transform(texts)).nnz == 0
    lazy = TokenCounts(texts)
    for rows in ([2], [3, 2, 2], [0, 1, 2, 3]):
        assert (lazy[np.array(rows)] != counts[rows]).nnz == 0
    assert count_tokens([""]).nnz == 0
