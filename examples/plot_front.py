"""
Inspecting a search result
==========================

With no arguments, :class:`~skdominance.SAMOMSSearchCV` searches scalers, feature
selectors and SVMs, and fits an average of a few. Here it does so for the Wisconsin
breast cancer data.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

from skdominance import SAMOMSSearchCV
from skdominance.plotting import BiasVarianceDisplay, SearchProgressDisplay

X, y = load_breast_cancer(return_X_y=True, as_frame=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)

search = SAMOMSSearchCV(random_state=0).fit(X_train, y_train)
search.summary()

# %%
# Bias is the error that a model repeats whatever rows it is trained on, and variance
# the error that depends on those rows. On the front, neither can fall without the other
# rising. The star is the final model, an average of the circled candidates. A candidate
# whose bar reaches the dotted line does not differ significantly from that model.

_, (left_ax, right_ax) = plt.subplots(1, 2, figsize=(11, 4.6), layout="constrained")
BiasVarianceDisplay.from_estimator(search, ax=left_ax)
SearchProgressDisplay.from_estimator(search, ax=right_ax)
plt.show()

# %%
# The numbers in the plot are rows of ``cv_results_``. Any row can be built without
# searching again.

print(f"Final model: {search.score(X_test, y_test):.3f}")
for row in search.pareto_indices_:
    model = search.make_estimator(row).fit(X_train, y_train)
    print(f"Row {row}: {model.score(X_test, y_test):.3f}")
