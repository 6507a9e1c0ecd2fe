"""pymoo's problems, recognised by their attributes so that pymoo is never imported."""

from typing import Any

import numpy as np

from skdominance._search_space.dimensions import (
    Array,
    Categorical,
    Dimension,
    Integer,
    Real,
)

Problem = Any

# pymoo's default absolute tolerance for equality constraints.
_EQUALITY_TOLERANCE = 1e-4


def is_pymoo(problem: object) -> bool:
    return all(hasattr(problem, name) for name in ("evaluate", "n_obj", "n_ieq_constr"))


def _make_dimension(value_type: Any, low: Any, high: Any) -> Dimension:
    if np.issubdtype(value_type, bool):
        return Categorical([False, True])
    return (Integer if np.issubdtype(value_type, np.integer) else Real)(low, high)


def convert_pymoo_space(problem: Problem) -> dict[str, Dimension] | list[Dimension]:
    """Return named variables for a mixed problem, and a list for any other."""
    if variables := getattr(problem, "vars", None):
        return {
            name: Categorical(variable.options)
            if hasattr(variable, "options")
            else _make_dimension(variable.vtype, *getattr(variable, "bounds", (0, 1)))
            for name, variable in variables.items()
        }
    if problem.xl is None or problem.xu is None:
        raise ValueError("The pymoo problem has no bounds. Set its xl and xu.")
    bounds = zip(problem.xl, problem.xu, strict=True)
    return [_make_dimension(problem.vtype, low, high) for low, high in bounds]


def evaluate_pymoo_problem(problem: Problem, X: Array) -> tuple[Array, Array]:
    """Return F and G of the rows of `X`. An equality gives two columns of G."""
    if np.issubdtype(problem.vtype, bool):
        X = np.asarray(X, dtype=bool)
    output = problem.evaluate(
        X, return_values_of=["F", "G", "H"], return_as_dictionary=True
    )
    # A wrapper such as ConstraintsAsPenalty deletes G and H.
    G = output.get("G", np.empty((len(X), 0)))
    H = output.get("H", G[:, :0])
    inequalities = [H - _EQUALITY_TOLERANCE, -H - _EQUALITY_TOLERANCE]
    return output["F"], np.hstack([G, *inequalities])


# Checkpoints identify a pymoo run by this name, so it must not change.
def pymoo_values(problem: Problem, point: object) -> list[list[float]]:
    """Return F and G of one point as lists: a pair of arrays may be ambiguous."""
    F, G = evaluate_pymoo_problem(problem, np.array([point]))
    return [*F.tolist(), *G.tolist()]
