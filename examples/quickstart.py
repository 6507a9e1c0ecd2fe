"""Choose a model for a raw table, and print the search summary."""

from importlib.util import find_spec

import numpy as np
from sklearn.model_selection import train_test_split

from skdominance import SAMOMSSearchCV

# Synthetic subscribers: an identifier, categories, dates as text and missing values.
rng = np.random.default_rng(0)
n_rows = 1000
plan = rng.choice(["monthly", "yearly", "family"], n_rows)
days = rng.integers(0, 1500, n_rows)
calls = rng.poisson(2, n_rows)
bill = rng.uniform(20, 90, n_rows)
risk = 2 * (plan == "monthly") * (bill > 50) + 2 * (calls > 3) - days / 750
y = np.where(risk + rng.normal(0, 0.4, n_rows) > 0, "leaves", "stays")
columns = {
    "customer": [f"C{number:04}" for number in range(n_rows)],
    "plan": plan,
    "region": rng.choice(["north", "south", "west"], n_rows),
    "joined": (np.datetime64("2025-01-01") - days).astype(str),
    "support calls": calls,
    "bill": np.where(rng.random(n_rows) < 0.1, np.nan, bill.round(2)),
}
if find_spec("pandas"):
    import pandas as pd

    X = pd.DataFrame(columns)
else:  # a list of rows works too, with its columns called x0, x1, ...
    X = list(zip(*columns.values(), strict=True))

X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)
search = SAMOMSSearchCV(random_state=0).fit(X_train, y_train)

print(search.summary())
print(f"\nTest accuracy: {search.score(X_test, y_test):.3f}")
