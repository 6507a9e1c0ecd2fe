"""
Dominance screening inside pymoo's NSGA-II
==========================================

NSGA-II evaluates every offspring that it generates, and most are dominated. Here it
generates ten times as many, and a :class:`~skdominance.DominanceClassifier` chooses
which of them to evaluate.
"""

# %%
# pymoo's ``ask`` and ``tell`` leave the evaluation to us, so NSGA-II itself is
# unchanged. ZDT3 represents a costly simulation with two objectives.
import matplotlib.pyplot as plt
import numpy as np
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.core.population import Population
from pymoo.problems import get_problem

from skdominance import DominanceClassifier
from skdominance.plotting import OptimizationProgressDisplay, ParetoFrontDisplay

problem = get_problem("zdt3", n_var=8)
POPULATION_SIZE = 20


def run_nsga2(n_offspring):
    algorithm = NSGA2(pop_size=POPULATION_SIZE, n_offsprings=n_offspring)
    algorithm.setup(problem, seed=0)
    evaluated = Population()
    while len(evaluated) < 200:
        offspring = algorithm.ask()
        if len(offspring) > POPULATION_SIZE:
            clf = DominanceClassifier().fit(*evaluated.get("X", "F"))
            X = offspring.get("X")
            # Sort by dominance over the training front, then by predicted rank.
            order = np.lexsort((clf.rank(X), -clf.predict(X)))
            offspring = offspring[order[:POPULATION_SIZE]]
        algorithm.evaluator.eval(problem, offspring)
        algorithm.tell(infills=offspring)
        evaluated = Population.merge(evaluated, offspring)
    return evaluated.get("F")


# %%
# Both runs use 200 evaluations.
runs = {
    "Screened": run_nsga2(10 * POPULATION_SIZE),
    "Plain": run_nsga2(POPULATION_SIZE),
}

_, (left_ax, right_ax) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
left_ax.plot(*problem.pareto_front().T, "k.", ms=1, label="True front")
for name, F in runs.items():
    ParetoFrontDisplay(F).plot(left_ax, name=name, front_only=True)
    OptimizationProgressDisplay(F).plot(right_ax, name=name)
plt.show()
