"""
Comparing classifiers of dominance
==================================

One setting of the study of Bandaru, Ng and Deb (2014): their ten classifiers and
this library's two, tested on pairs of solutions that none was trained on.
"""

# %%
# The data are the parents and offspring of one generation of NSGA-II. Eighty
# solutions keep the example quick; the paper has 200.
import matplotlib.pyplot as plt
import pandas as pd

from skdominance import DominanceClassifier
from skdominance.datasets import make_zdt_population
from skdominance.dominance import (
    LatentDominanceClassifier,
    compare_classifiers,
    make_paper_classifiers,
)
from skdominance.plotting import ClassifierTradeoffDisplay, GenerationCurveDisplay

run_params = {"population_size": 40, "random_state": 0}
X, F = make_zdt_population("zdt1", n_var=10, generation=10, **run_params)

classifiers = make_paper_classifiers(n_var=10, random_state=0)
classifiers["Latent"] = LatentDominanceClassifier()
classifiers["DominanceClassifier"] = DominanceClassifier()
results = compare_classifiers(classifiers, X, F, n_splits=3)
pd.DataFrame(results).round(3)

# %%
# ``DominanceClassifier`` is given the objective values of the training solutions.
# All the others see only the labels of their pairs.
ClassifierTradeoffDisplay.from_results(results, metric="balanced_error")

# %%
# As the population converges, ever more pairs are incomparable. The SVM's error
# falls only because it always predicts that class, which its balanced error shows.
curves = {}
for n_var in (5, 20):
    for generation in (2, 10, 30, 60):
        X, F = make_zdt_population(
            "zdt3", n_var=n_var, generation=generation, **run_params
        )
        svm = {"SVM": classifiers["SVM"]}
        curves[n_var, generation] = compare_classifiers(svm, X, F, n_splits=3)

_, axes = plt.subplots(1, 2, figsize=(9, 3.5), sharey=True, layout="constrained")
for ax, metric in zip(axes, ("error", "balanced_error"), strict=True):
    GenerationCurveDisplay.from_results(curves, "SVM", metric=metric, ax=ax)
plt.show()
