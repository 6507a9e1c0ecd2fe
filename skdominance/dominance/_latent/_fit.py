"""Fit latent scores to labelled pairs, on plain arrays.

S    (M, n)  M scores of n solutions; lower is better
Phi  (n, D)  basis functions, so that S = coef @ Phi.T
     P(a dominates b) is the product over m of sigmoid(S[m, b] - S[m, a])

Each group of basis functions has a Gaussian prior per score. Rounds of L-BFGS,
preconditioned by the curvature, alternate with MacKay's update of those priors'
variances (automatic relevance determination), which shrinks irrelevant groups to 0.
A pair is *ordered* if one of its solutions dominates the other.
"""

import numpy as np
from scipy import sparse
from scipy.linalg import blas, eigh, helmert, lapack
from scipy.optimize import fmin_l_bfgs_b

from skdominance.dominance._latent._features import LatentFeatures
from skdominance.dominance._objective_values import Array, Indices

# The priors change between rounds, so many inexact rounds are better than a few exact.
_N_ROUNDS = 9
_MAX_EVALS_PER_ROUND = 6  # loss evaluations by L-BFGS
_LABEL_NOISE = 1e-3  # added to each label's probability; bounds the loss of a mislabel
_MAX_VARIANCE_FACTOR = 10.0  # largest change of a prior variance in one round
_HYPERPRIOR_WEIGHT = 0.5  # pseudo-observations at each initial variance
# Initial variance of the per-solution noise: negligible unless the labels support it.
_NOISE_VARIANCE = 0.03
# Up to this many solutions, each has a noise term and the matrices are dense, n by n.
_MAX_DENSE_SOLUTIONS = 600
# Stopping criteria for n_objectives="auto".
_MAX_SCORES = 10
_TARGET_ERROR_RATE = 0.25  # training errors per ordered pair
_MAX_ERROR_RATIO = 0.8  # an added score must reduce the errors to this fraction


def compute_relation_proba(margins: Array) -> tuple[Array, Array, Array]:
    """Return P(a is better) per score, P(a dominates b) and P(b dominates a).

    `margins` is S[:, b] - S[:, a], of shape (M, n_pairs).
    """
    p_better = 1.0 / (1.0 + np.exp(-margins.clip(-40.0, 40.0)))
    return p_better, p_better.prod(axis=0), (1.0 - p_better).prod(axis=0)


class PairLoss:
    """The weighted negative log-likelihood of labelled pairs, given the scores."""

    def __init__(self, n_solutions: int, index: Indices, y: Indices, balance: float):
        # Ordered pairs come first, with the dominating solution as `a`.
        index = np.where((y < 0)[:, None], index[:, ::-1], index)
        self.a, self.b = index[np.argsort(y == 0, kind="stable")].T.copy()
        self.n_solutions = n_solutions
        self.n_ordered = np.count_nonzero(y)
        self.weights = np.ones(len(y))
        imbalance_ratio = 2 * (len(y) - self.n_ordered) / self.n_ordered
        self.weights[: self.n_ordered] = imbalance_ratio**balance or 1.0
        self.weights /= self.weights.mean()

    def _compute_terms(self, S: Array) -> tuple[Array, Array, Array]:
        """Return P(label), d loss / d margin, and sigmoid(margin), for each pair."""
        margins = S.take(self.b, axis=1) - S.take(self.a, axis=1)
        k = self.n_ordered
        p_better, p_dominates, p_dominated = compute_relation_proba(margins)
        label_proba = 1.0 - p_dominates - p_dominated
        label_proba[:k] = p_dominates[:k]
        p_dominated[:k] = 0.0
        p_dominates[:k] *= -1.0
        label_proba += _LABEL_NOISE
        slope = p_dominates - p_better * (p_dominates + p_dominated)
        slope *= self.weights / label_proba
        return label_proba, slope, p_better

    def __call__(self, S: Array) -> tuple[float, Array]:
        """Return the loss and its gradient in `S`."""
        label_proba, slope, _ = self._compute_terms(S)
        n = self.n_solutions
        gradient = [
            np.bincount(self.b, row, n) - np.bincount(self.a, row, n) for row in slope
        ]
        return -float(self.weights @ np.log(label_proba)), np.array(gradient)

    def compute_curvatures(self, S: Array) -> Array:
        """Return |d^2 loss / d margin^2|, of shape (M, n_pairs)."""
        _, slope, p_better = self._compute_terms(S)
        return np.abs(slope * (1.0 - 2.0 * p_better + slope / self.weights))

    def count_errors(self, S: Array) -> int:
        """Count the pairs whose true label has a probability below 0.5."""
        return int(np.count_nonzero(self._compute_terms(S)[0] < 0.5))

    def compute_gram(self, Phi: Array, pair_weights: Array) -> Array:
        """Return the sum over pairs of pair_weight * v v', with v = Phi[b] - Phi[a]."""
        n = self.n_solutions
        adjacency = sparse.coo_array((pair_weights, (self.a, self.b)), shape=(n, n))
        adjacency = (
            adjacency.toarray() if n <= _MAX_DENSE_SOLUTIONS else adjacency.tocsr()
        )
        adjacency = adjacency + adjacency.T
        return Phi.T @ (adjacency.sum(axis=1)[:, None] * Phi - adjacency @ Phi)


def _initialize_linear_coef(loss: PairLoss, Z: Array, n_scores: int) -> Array:
    """Return initial coefficients of the standardised variables `Z`, of shape (M, d).

    All scores have one common term, the linear discriminant of the ordered pairs'
    differences. They differ by contrasts along the front: the generalised eigenvectors
    in which unordered pairs are furthest apart, relative to ordered ones.
    """
    is_ordered = np.arange(len(loss.a)) < loss.n_ordered
    differences = Z[loss.b[is_ordered]] - Z[loss.a[is_ordered]]
    ordered_scatter = differences.T @ differences / len(differences)
    ordered_scatter += 0.2 * np.eye(Z.shape[1])
    unordered_scatter = loss.compute_gram(Z, ~is_ordered / max(1, (~is_ordered).sum()))
    discriminant = np.linalg.solve(
        ordered_scatter + unordered_scatter, differences.mean(axis=0)
    )
    discriminant /= np.sqrt(np.mean((differences @ discriminant) ** 2)) + 1e-12
    eigenvectors = eigh(unordered_scatter, ordered_scatter)[1].T[::-1]
    front_directions = eigenvectors[np.arange(n_scores - 1) % len(eigenvectors)]
    return discriminant + helmert(n_scores).T @ front_directions


def _compute_cholesky(matrix: Array) -> Array:
    """Return the lower Cholesky factor, with relative jitter; overwrites `matrix`."""
    matrix.flat[:: len(matrix) + 1] *= 1.0 + 1e-10
    return lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)[0]


def _solve_lower(cholesky: Array, B: Array) -> Array:
    """Return cholesky^-1 B. At these sizes, inversion is faster than substitution."""
    inverse = lapack.dtrtri(cholesky, lower=True)[0]
    return blas.dtrmm(1.0, inverse, B.T, side=1, lower=True, trans_a=True).T


class _Preconditioner:
    """A change of variables z for one score, in which the Hessian is about identity.

    The coefficients change by `scale * (z @ directions)`. `effective_dof` is the
    fraction of each coefficient's prior variance that the data remove.
    """

    def __init__(
        self, loss: PairLoss, Phi: Array, variances: Array, curvature: Array
    ) -> None:
        self.scale = scale = np.sqrt(variances)
        A = Phi * scale
        if loss.n_solutions <= _MAX_DENSE_SOLUTIONS:
            # Only as many directions as there are solutions affect the scores.
            cholesky = _compute_cholesky(A @ A.T)
            basis = _solve_lower(cholesky, A)
            A = cholesky
            leverage = np.einsum("ij,ij->j", basis, basis)
        else:
            basis = np.eye(len(scale))
            leverage = np.ones(len(scale))
        hessian = loss.compute_gram(A, curvature) + np.eye(len(basis))
        directions = _solve_lower(_compute_cholesky(hessian), basis)
        self.effective_dof = leverage - np.einsum("ij,ij->j", directions, directions)
        self.basis = basis
        self.directions = directions

    def project_coef(self, coef: Array) -> Array:
        """Return the coefficients of highest prior density with the same scores."""
        return self.scale * ((self.basis @ (coef / self.scale)) @ self.basis)


def _optimize_coef(
    loss: PairLoss, Phi: Array, coef: Array, variances: Array
) -> tuple[Array, Array]:
    """Run one round of L-BFGS; return `coef` and `effective_dof`, each (M, D)."""
    curvatures = loss.compute_curvatures(coef @ Phi.T)
    preconditioners = [
        _Preconditioner(loss, Phi, prior, curvature)
        for prior, curvature in zip(variances, curvatures, strict=True)
    ]
    start = np.array(
        [p.project_coef(row) for p, row in zip(preconditioners, coef, strict=True)]
    )

    def compute_coef(z: Array) -> Array:
        parts = zip(preconditioners, z.reshape(len(preconditioners), -1), strict=True)
        return start + np.array([p.scale * (part @ p.directions) for p, part in parts])

    def compute_objective(z: Array) -> tuple[float, Array]:
        coef = compute_coef(z)
        value, gradient = loss(coef @ Phi.T)
        prior_gradient = coef / variances
        parts = zip(preconditioners, gradient @ Phi + prior_gradient, strict=True)
        z_gradient = [p.directions @ (p.scale * part) for p, part in parts]
        return value + 0.5 * np.vdot(coef, prior_gradient), np.concatenate(z_gradient)

    z = np.zeros(len(preconditioners) * len(preconditioners[0].directions))
    z = fmin_l_bfgs_b(compute_objective, z, maxfun=_MAX_EVALS_PER_ROUND)[0]
    return compute_coef(z), np.array([p.effective_dof for p in preconditioners])


def fit_scores(
    loss: PairLoss, features: LatentFeatures, solutions: Array, n_scores: int
) -> Array:
    """Return the coefficients of `n_scores` scores, of shape (M, D).

    Noise on an objective affects all pairs of a solution, so each solution gets a
    random effect. Without it, the pairs would count as independent and be overfitted.
    """
    Phi = features(solutions)
    groups = features.groups
    n_variables = features.n_variables
    n, n_columns = Phi.shape
    Phi -= Phi.mean(axis=0)
    initial_variances = np.append(features.variances, _NOISE_VARIANCE)
    if n <= _MAX_DENSE_SOLUTIONS:
        Phi = np.hstack([Phi, np.eye(n)])
        groups = np.append(groups, np.full(n, len(initial_variances) - 1))
    membership = groups[:, None] == np.arange(len(initial_variances))
    variances = np.tile(initial_variances, (n_scores, 1))
    coef = np.zeros((n_scores, Phi.shape[1]))
    coef[:, :n_variables] = _initialize_linear_coef(
        loss, Phi[:, :n_variables], n_scores
    )
    for _ in range(_N_ROUNDS):
        coef, effective_dof = _optimize_coef(loss, Phi, coef, variances[:, groups])
        sum_of_squares = coef**2 @ membership + _HYPERPRIOR_WEIGHT * initial_variances
        group_dof = effective_dof @ membership + _HYPERPRIOR_WEIGHT
        update = sum_of_squares / group_dof / variances
        variances *= update.clip(1 / _MAX_VARIANCE_FACTOR, _MAX_VARIANCE_FACTOR)
    # Probit approximation to the sigmoid, marginalised over both solutions' noise.
    return coef[:, :n_columns] / np.sqrt(1 + np.pi / 4 * variances[:, -1:])


def fit_scores_auto(
    loss: PairLoss, features: LatentFeatures, solutions: Array
) -> Array:
    """Return the coefficients, with the number of scores set by training error."""
    if loss.n_ordered == len(loss.a):
        return fit_scores(loss, features, solutions, 1)
    Phi = features(solutions)
    best_n_errors = np.inf
    for n_scores in range(2, _MAX_SCORES + 1):
        coef = fit_scores(loss, features, solutions, n_scores)
        n_errors = loss.count_errors(coef @ Phi.T)
        if n_errors > _MAX_ERROR_RATIO * best_n_errors:
            break
        best_coef = coef
        best_n_errors = n_errors
        if n_errors <= _TARGET_ERROR_RATE * loss.n_ordered:
            break
    return best_coef
