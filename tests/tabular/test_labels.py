import pytest

from skdominance._tabular.labels import check_label_variants


@pytest.mark.parametrize("labels", [["churn", "churn "], ["caf\u00e9", "cafe\u0301"]])
def test_visually_identical_labels_raise(labels):
    with pytest.raises(ValueError, match="outer spaces or Unicode form: y has 'c"):
        check_label_variants({"y": labels})


def test_case_variants_warn():
    with pytest.warns(UserWarning, match="y has 'iron' and 'Iron '"):
        check_label_variants({"y": ["iron", "Iron ", "iron", 1], "z": ["a", "b"]})
