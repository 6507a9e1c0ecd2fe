"""SAMOEA and NSGA-II on genes in the unit cube.

SAMOEA is Algorithm 1 of the SAMOMS paper (Rosales-Perez et al.). `proposer` runs one
generation, and the caller runs the loop (step 6) and the true evaluations.

======  ==============================================  ===========================
Step    Operation                                       Implementation
======  ==============================================  ===========================
1       Sample the initial population                   `proposer`
2, 10   Evaluate with the true objectives               the caller
3, 11   Update archive A, the nondominated solutions    `variation.select_parents`
4, 11   Update archive B, the surrogate's training set  `Surrogate.archive`
5, 12   Fit the surrogate on archive B                  `Surrogate.fit`
7       Apply selection, crossover and mutation         `operators.make_offspring`
8       Predict the objectives of the offspring         `SurrogateModel.predict`
9       Select the offspring to evaluate                `strategy.Infill`
======  ==============================================  ===========================

`variation.OffspringGenerator` runs steps 7 and 8. The paper's surrogate, infill
criterion and settings are in `skdominance.optimize._strategies._paper`.

Genes encode a point in [0, 1], shape (n_points, n_genes). Features are a surrogate's
inputs, shape (n_points, n_features). F holds objectives, which are minimised. G holds
constraint values, which are satisfied where at most 0.
"""
