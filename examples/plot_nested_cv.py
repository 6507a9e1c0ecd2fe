"""
Nested cross-validation against a grid
======================================

A search's ``best_score_`` is the best of many noisy scores, so it is optimistic. To
compare two searches, cross-validate each as a whole, on the same outer folds.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_wine
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from skdominance import SAMOMSSearchCV

X, y = load_wine(return_X_y=True)
grid = {"svc__C": np.logspace(-1, 3, 5), "svc__gamma": np.logspace(-4, 0, 5)}
searches = {
    "GridSearchCV": GridSearchCV(make_pipeline(StandardScaler(), SVC()), grid),
    "SAMOMSSearchCV": SAMOMSSearchCV(random_state=0),
}
outer_cv = StratifiedKFold(5, shuffle=True, random_state=0)

scores = {}
for name, search in searches.items():
    cv_results = cross_validate(search, X, y, cv=outer_cv, return_estimator=True)
    inner_scores = np.array([fitted.best_score_ for fitted in cv_results["estimator"]])
    scores[name] = inner_scores, cv_results["test_score"]
    outer_mean = cv_results["test_score"].mean()
    print(f"{name}: best_score_ {inner_scores.mean():.3f}, outer {outer_mean:.3f}")

# %%
# Each grey line is one outer fold, and the red one is their mean. An outer fold has
# about 36 rows, so one row is nearly three points of accuracy: data this small cannot
# rank the two searches. :doc:`/benchmarks/search` compares them on many data sets.

_, axes = plt.subplots(1, 2, figsize=(8.4, 4), sharey=True, layout="constrained")
x_labels = ["best_score_", "Outer fold"]
for ax, (name, pairs) in zip(axes, scores.items(), strict=True):
    ax.plot(x_labels, pairs, "o-", color="0.7")
    ax.plot(x_labels, np.mean(pairs, axis=1), "o-", color="C3", linewidth=2.5)
    ax.set(title=name, xlim=(-0.3, 1.3))
axes[0].set_ylabel("Accuracy")
plt.show()
