"""
Regression on a raw table
=========================

With ``task="regression"`` the search fits a regressor, directly on a raw frame. This
synthetic table of house sales has an identifier, categories, a flag, dates as text
and missing values, and its prices are skewed.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.metrics import PredictionErrorDisplay
from sklearn.model_selection import train_test_split

from skdominance import SAMOMSSearchCV
from skdominance.plotting import FeatureImportanceDisplay

rng = np.random.default_rng(0)
n_rows = 800
days = rng.integers(0, 2000, n_rows)
X = pd.DataFrame(
    {
        "listing": [f"H{number:04}" for number in range(n_rows)],
        "district": rng.choice(["harbour", "old town", "suburb"], n_rows),
        "area": rng.lognormal(4.5, 0.35, n_rows).round(),
        "built": rng.integers(1900, 2020, n_rows),
        "garden": rng.random(n_rows) < 0.5,
        "agent": rng.choice(list("ABCD"), n_rows),
        "sold": (np.datetime64("2019-01-01") + days).astype(str),
    }
)
price_per_m2 = X.district.map({"harbour": 5.0, "old town": 4.0, "suburb": 2.5})
premium = 0.15 * X.garden + ((X.built - 1970) / 100) ** 2 + days / 6000
y = X.area * price_per_m2 * np.exp(premium + rng.normal(0, 0.08, n_rows))
X["built"] = X.built.mask(rng.random(n_rows) < 0.1)
X.head()

# %%
# Encoding and imputing are steps of each candidate, so they learn from training folds
# only, and the final model takes raw rows too.

X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
search = SAMOMSSearchCV(task="regression", random_state=0).fit(X_train, y_train)
search.summary()

# %%
# The importances refer to the input columns. The prices do not depend on the
# listing and the agent.

_, (left_ax, right_ax) = plt.subplots(1, 2, figsize=(10, 4.2), layout="constrained")
FeatureImportanceDisplay.from_estimator(search, ax=left_ax)
PredictionErrorDisplay.from_estimator(
    search, X_test, y_test, kind="actual_vs_predicted", ax=right_ax
)
right_ax.set_title(f"Test R²: {search.score(X_test, y_test):.3f}")
plt.show()

# %%
# Unseen categories and missing values are accepted.

search.predict(X_test.head(1).assign(agent="Z", built=np.nan)).round()
