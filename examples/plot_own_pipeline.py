"""
Your own pipeline and space
===========================

Give the search an estimator and a space as you would give them to
``RandomizedSearchCV``. Here it tunes PCA and an SVM on handwritten digits.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.stats import loguniform
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.model_selection import train_test_split
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC

from skdominance import SAMOMSSearchCV
from skdominance.plotting import SearchProgressDisplay

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(
    X, y, train_size=600, stratify=y, random_state=0
)

pipeline = Pipeline([("pca", PCA(svd_solver="full")), ("svc", SVC())])
space = {
    "pca__n_components": [5, 10, 20, 40],
    "svc__C": loguniform(1e-1, 1e3),
    "svc__gamma": loguniform(1e-6, 1e-2),
}
search = SAMOMSSearchCV(pipeline, space, n_iter=40, random_state=0)
search.fit(X_train, y_train)
print(search.best_params_)
print(f"Test accuracy: {search.score(X_test, y_test):.3f}")

# %%
# The first candidates are spread over the space. After that the surrogate concentrates
# evaluations where the score is high. Since the pipeline ends in an ``SVC``, each PCA
# is fitted once per fold, and the compiled solver fits the SVMs.

figure, (left_ax, right_ax) = plt.subplots(
    1, 2, figsize=(10, 4.2), layout="constrained"
)
SearchProgressDisplay.from_estimator(search, ax=left_ax)

results = search.cv_results_
C = results["param_svc__C"]
gamma = results["param_svc__gamma"]
points = right_ax.scatter(C, gamma, c=np.arange(1, len(C) + 1))
right_ax.set(xscale="log", yscale="log", xlabel="C", ylabel="gamma")
figure.colorbar(points, label="Evaluation")
plt.show()
