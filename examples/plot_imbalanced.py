"""
Imbalanced classes, with SMOTE
==============================

When one row in twenty is positive, accuracy rewards a model that misses them. Use a
score that is sensitive to the rare class. The model's decision threshold is then tuned
for that score, and the search tries any imbalanced-learn sampler that you add.
"""

import matplotlib.pyplot as plt
from imblearn.over_sampling import SMOTE
from sklearn.datasets import make_classification
from sklearn.metrics import ConfusionMatrixDisplay
from sklearn.model_selection import train_test_split

from skdominance import SAMOMSSearchCV
from skdominance.model_selection import SVMSpace

X, y = make_classification(
    5000, 8, n_informative=4, weights=[0.95], flip_y=0, class_sep=0.8, random_state=0
)
X_train, X_test, y_train, y_test = train_test_split(
    X, y, train_size=800, stratify=y, random_state=0
)

# %%
# With None among the samplers, the search decides whether SMOTE helps. A sampler sees
# only training folds, so no synthetic row is ever scored.

space = SVMSpace(samplers=[None, SMOTE(random_state=0)])
searches = {
    "Accuracy": SAMOMSSearchCV(random_state=0),
    "Balanced accuracy": SAMOMSSearchCV(
        param_distributions=space, scoring="balanced_accuracy", random_state=0
    ),
}
for search in searches.values():
    search.fit(X_train, y_train)

print(searches["Balanced accuracy"].best_params_["sampler"])

# %%
# Each row of a confusion matrix is one true class. Balanced accuracy gives a higher
# recall of the rare class, with more false positives.

_, axes = plt.subplots(1, 2, figsize=(8.4, 3.8), layout="constrained")
for ax, (name, search) in zip(axes, searches.items(), strict=True):
    ConfusionMatrixDisplay.from_estimator(
        search,
        X_test,
        y_test,
        display_labels=["common", "rare"],
        normalize="true",
        values_format=".0%",
        cmap="Blues",
        colorbar=False,
        ax=ax,
    )
    ax.set_title(f"Chosen by {name.lower()}")
plt.show()
