"""The rule for labels that differ only in outer whitespace, Unicode form or case."""

import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

_MAX_EXAMPLES = 5  # groups of variants per column in a message


def canonicalize_label(text: str) -> str:
    """Return `text` without outer whitespace, in Unicode form NFC."""
    return unicodedata.normalize("NFC", text.strip())


def check_label_variants(labels_by_name: Mapping[str, Iterable[object]]) -> None:
    """Reject labels that look identical, and warn once of those that differ in case.

    `labels_by_name` maps a description, such as "y" or "column 'metal'", to its
    labels. Labels that are not strings are ignored.
    """
    if variants := _describe_variants(labels_by_name, canonicalize_label, ascii):
        raise ValueError(
            f"Labels differ only in outer spaces or Unicode form: {variants}. Write "
            "each label in one way, as with .str.strip().str.normalize('NFC')."
        )
    if variants := _describe_variants(labels_by_name, _fold_case, repr):
        warnings.warn(
            f"Labels that differ only in case are kept distinct: {variants}. To merge "
            "them, normalize the case, as with str.lower().",
            stacklevel=3,
        )


def _fold_case(text: str) -> str:
    return canonicalize_label(text).casefold()


def _describe_variants(
    labels_by_name: Mapping[str, Iterable[object]],
    normalize: Callable[[str], str],
    quote: Callable[[str], str],
) -> str:
    """List the distinct labels that `normalize` maps to one string; "" if none."""
    descriptions = []
    for name, labels in labels_by_name.items():
        variants = defaultdict(list)
        for label in dict.fromkeys(str(v) for v in labels if isinstance(v, str)):
            variants[normalize(label)].append(label)
        groups = [" and ".join(map(quote, v)) for v in variants.values() if len(v) > 1]
        if groups:
            descriptions.append(f"{name} has {', '.join(groups[:_MAX_EXAMPLES])}")
    return "; ".join(descriptions)
