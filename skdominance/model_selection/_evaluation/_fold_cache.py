"""Cache each fold's transformed rows for candidates with a common pipeline prefix."""

import threading
from collections import defaultdict
from collections.abc import Callable
from itertools import count

from cachetools import LRUCache

from skdominance.model_selection._evaluation._fold_steps import FoldData

MAX_BYTES = 192 * 2**20  # bounds the memory of one cache


class FoldCache:
    """A thread-safe LRU cache of at most `MAX_BYTES`.

    Entries belong to one fold: statistics reused across folds would leak test rows.
    """

    def __init__(self) -> None:
        self._entries: LRUCache[tuple[int, int], FoldData]
        self._entries = LRUCache(MAX_BYTES, getsizeof=lambda fold: fold.n_bytes)
        self._prefix_ids: dict[tuple[int, str], int] = {}
        self._counter = count(1)
        self._lock = threading.Lock()
        self._key_locks: dict[tuple[int, int], threading.Lock] = defaultdict(
            threading.Lock
        )

    def get_prefix_id(self, parent_id: int, steps: str) -> int:
        """Return the id of prefix `parent_id` followed by `steps`; no steps is 0."""
        return self._prefix_ids.setdefault((parent_id, steps), next(self._counter))

    def get(
        self, fold: int, prefix_id: int, compute: Callable[[], FoldData]
    ) -> FoldData:
        """Return an entry, which only the first thread to request it computes."""
        key = fold, prefix_id
        with self._lock:
            key_lock = self._key_locks[key]
        with key_lock:
            with self._lock:
                if key in self._entries:
                    return self._entries[key]
            if (data := compute()).n_bytes <= MAX_BYTES:
                with self._lock:
                    self._entries[key] = data
        return data
