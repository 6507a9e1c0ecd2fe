"""Compare a stored fingerprint, a dict of named JSON values, with the current one."""

import json
import os
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from itertools import takewhile
from operator import eq
from typing import Any

#: Whatever `json` can write, and numpy's arrays and scalars.
JSON = Any

# The parts of a fingerprint that an upgrade changes: the digest of bytecode, the
# bytecode itself in format 1, and the dtype and digest of dates or Python objects.
_VERSION_DEPENDENT = re.compile(
    r"#[0-9a-f]{16}"
    r"""|\(b['"].*?['"], \("""
    r"|(object|(datetime|timedelta)64\[\w+\]), [0-9a-f]{16}"
)


class StorageMismatchError(ValueError):
    """A checkpoint belongs to another job, which differs in `names`."""

    def __init__(self, message: str, names: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.names = tuple(names)


def get_environment() -> JSON:
    """Return the versions on which the `_VERSION_DEPENDENT` parts depend."""
    return {"python": sys.version_info[:2]} | {
        name: getattr(sys.modules.get(name), "__version__", None)
        for name in ("numpy", "pandas")
    }


def make_alternatives(forms: Iterable[JSON], superseded: Sequence[JSON] = ()) -> JSON:
    """Return a fingerprint's value that matches if one of its `forms` does.

    A stored value in `superseded`, such as an earlier default, matches only in part.
    """
    return {"any_of": list(forms), "supersedes": superseded}


def _get_alternatives(value: JSON) -> list[JSON]:
    return value.get("any_of", [value]) if isinstance(value, dict) else [value]


def _mask_version_dependent(text: str) -> str:
    masked, count = _VERSION_DEPENDENT.subn("", text)
    # A truncated fingerprint ends with "... " and a digest of the unmasked text.
    return masked.partition("... ")[0] if count else text


def _has_common_form(stored: list[JSON], given: list[JSON], *, mask: bool) -> bool:
    def serialize_form(form: JSON) -> str:  # so that NaN equals NaN
        text = json.dumps(form, sort_keys=True)
        return _mask_version_dependent(text) if mask else text

    return not set(map(serialize_form, stored)).isdisjoint(map(serialize_form, given))


def _format_difference(name: str, stored: JSON, given: JSON) -> str:
    """Format the space-separated tokens around the first difference of two values."""
    old = str(stored).split(" ")
    new = str(given).split(" ")
    first = sum(takewhile(bool, map(eq, old, new)))
    window = slice(max(first - 4, 0), first + 6)
    return f"{name} (stored: {' '.join(old[window])}; now: {' '.join(new[window])})"


def check_fingerprint(
    path: str | os.PathLike[str],
    stored: Mapping[str, JSON],
    given: Mapping[str, JSON],
    is_upgraded: bool = False,
) -> bool:
    """Return True for a full match and False for a partial one, or else raise.

    In a partial match, each stored value that differs is one that `given` supersedes.
    If the environment `is_upgraded`, or unknown, it may also differ in the parts that
    depend on the environment. Such a file is of this job, but its results are stale.
    """
    is_verified = True
    differences = {}
    for name in {**stored, **given}:
        value = given.get(name)
        old = _get_alternatives(stored.get(name))
        new = _get_alternatives(value)
        if _has_common_form(old, new, mask=False):
            continue
        is_verified = False
        superseded = value.get("supersedes", ()) if isinstance(value, dict) else ()
        if not _has_common_form(old, [*new, *superseded], mask=is_upgraded):
            differences[name] = _format_difference(name, old[0], new[0])
    if differences:
        raise StorageMismatchError(
            f"storage {path} was made for another job, which differs in: "
            f"{', '.join(differences.values())}. Restore that, or choose another path.",
            list(differences),
        )
    return is_verified
