"""SAMOEA on genes: Algorithm 1 of Rosales-Perez et al., with inverted control.

The caller evaluates (steps 2 and 10), keeps the history, and owns the loop (step 6).
"""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import islice

import numpy as np
from scipy.stats import qmc

from skdominance._checkpoint import JSON
from skdominance._evolution.records import History
from skdominance._evolution.strategy import Strategy
from skdominance._evolution.variation import OffspringGenerator, select_parents
from skdominance._search_space.dimensions import Array
from skdominance._search_space.region import FeasibleRegion
from skdominance._search_space.space import Space
from skdominance._threads import limit_blas_threads

# Points sampled beyond those requested, so that a finite space is rarely enumerated.
_N_EXTRA_SAMPLES = 200
# Points enumerated in a constrained finite space, which may be huge and mostly
# infeasible. The limit keeps the enumeration to about a second.
_MAX_GRID_POINTS = 50_000


def make_gene_keys(genes: Array) -> list[bytes]:
    """Return a hashable key per row, rounded to 1e-11 to be stable under decoding."""
    rounded = np.ascontiguousarray(np.rint(genes * 1e11), dtype=np.int64)
    return rounded.view(f"V{8 * genes.shape[1]}").ravel().tolist()


@dataclass
class CandidateProposer:
    """Proposes the points that follow a history. All objectives are minimised."""

    space: Space
    region: FeasibleRegion
    strategy: Strategy
    seed: int
    n_initial: int
    initial_points: Array
    # The state that a checkpoint stores, besides the history, to resume exactly.
    n_asks: int = 0
    n_design_used: int = 0
    memory: dict[str, JSON] = field(default_factory=dict)

    def propose(
        self,
        history: History,
        excluded: Array,
        n: int | None,
        fixed: dict[int, float] | None = None,
    ) -> Array:
        """Return the genes of `n` points, or of one generation if `n` is None.

        No row of `excluded` is proposed, so a finite space can give fewer than `n`.
        `fixed` maps gene indices to the values that every proposal must have.
        """
        self.n_asks += 1
        rng = np.random.default_rng([self.seed, self.n_asks])
        seen = set(make_gene_keys(excluded))
        batch = excluded[:0]
        self.region.fixed = fixed or {}
        # Only rows with the fixed values count as incumbents.
        for column, gene in self.region.fixed.items():
            history = replace(
                history, inside=history.inside & (history.genes[:, column] == gene)
            )
        with limit_blas_threads():
            while n != 0 and len(
                genes := self._propose_generation(history, seen, n, rng)
            ):
                seen.update(make_gene_keys(genes))
                batch = np.concatenate([batch, genes])
                pending = np.concatenate([history.pending, self.space.features(genes)])
                history = replace(history, pending=pending)
                n = n - len(genes) if n else 0
        self.region.fixed = {}
        return batch

    def _propose_generation(
        self,
        history: History,
        seen: set[bytes],
        n: int | None,
        rng: np.random.Generator,
    ) -> Array:
        """Algorithm 1: return the next points to evaluate, at most `n`."""
        surrogate = self.strategy.surrogate
        infill = self.strategy.infill
        evolution = self.strategy.evolution
        # The numbers are the steps of the algorithm. 1: Latin hypercube
        if len(design := self._take_initial_points(history, seen, n)):
            return design
        if history.succeeded.sum() < 2:  # 2, 10: the true evaluations
            return self._sample_random(seen, n or 1, rng)
        history = infill.restrict_history(history, rng)
        archive_a = select_parents(history, evolution.population_size)  # 3, 11
        archive_b = surrogate.archive(history)  # 4, 11
        model = surrogate.fit(history, archive_b, self.memory, rng)  # 5, 12
        filter_new = partial(self._filter_new_feasible, seen.copy())
        generator = OffspringGenerator(
            self.space, evolution, history, model, filter_new, rng
        )
        offspring = generator.generate_offspring(
            self.space.snap(archive_a), infill
        )  # 7, 8
        if not len(offspring):
            return self._sample_random(seen, n or 1, rng)
        selected = offspring[
            infill.select_batch(offspring, history, model, n, rng)
        ]  # 9
        return generator.insert_probes(selected.genes)

    @cached_property
    def design(self) -> Array:
        """A Latin hypercube or, under constraints, a maximin feasible design."""
        rng = np.random.default_rng([self.seed, 0])
        if self.region.is_constrained:
            return self.region.sample_maximin(self.n_initial, rng)
        hypercube = qmc.LatinHypercube(self.space.n_genes, rng=rng).random(
            self.n_initial
        )
        return self.space.snap(hypercube)

    def _take_initial_points(
        self, history: History, seen: set[bytes], n: int | None
    ) -> Array:
        """Return up to `n` unused `initial_points`, or else unused rows of `design`."""
        genes = self.initial_points
        for column, gene in self.region.fixed.items():
            genes = genes[genes[:, column] == gene]
        if len(genes):
            genes = self._filter_new_feasible(seen.copy(), genes)[:n]
        # Evaluations that were told without being asked count as design points.
        n_missing = history.n_design - len(history.F) - len(history.pending)
        while (
            n_missing > 0 and not len(genes) and self.n_design_used < len(self.design)
        ):
            rows = self.design[self.n_design_used :][: min(n or n_missing, n_missing)]
            self.n_design_used += len(rows)
            genes = self._filter_new_feasible(seen.copy(), rows)
        return genes

    def _filter_new_feasible(self, seen: set[bytes], genes: Array) -> Array:
        """Return the points that are feasible and new, and add them to `seen`."""
        genes = self.region.filter_feasible(genes)
        rows = []
        for row, key in enumerate(make_gene_keys(genes)):
            if key not in seen:
                seen.add(key)
                rows.append(row)
        return genes[rows]

    def _sample_random(
        self, seen: set[bytes], n: int, rng: np.random.Generator
    ) -> Array:
        """Return up to `n` new points; none only if the space is exhausted."""
        filter_new = partial(self._filter_new_feasible, seen.copy())
        genes = filter_new(self.region.sample_points(n + _N_EXTRA_SAMPLES, rng))
        grid = self.space.grid()
        if self.region.is_constrained:
            grid = islice(grid, _MAX_GRID_POINTS)
        while not len(genes) and (rows := list(islice(grid, n + _N_EXTRA_SAMPLES))):
            genes = filter_new(np.array(rows))
        return genes[:n]
