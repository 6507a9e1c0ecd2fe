"""
A laboratory campaign from a spreadsheet
========================================

A coating is mixed from resin, solvent and filler, and cured in an oven. We want it hard
and cheap. The results live in a spreadsheet, and each day we run four experiments. The
function ``run_experiments`` simulates the laboratory with synthetic formulas.
"""

# %%
# The spreadsheet holds earlier work. One run was hotter than today's oven allows, and
# one was never tested for hardness. Both are still used to fit the surrogate.
import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.optimize import LinearConstraint

from skdominance.optimize import SAMOEA, Real

results_table = pd.read_csv(
    io.StringIO(
        """resin,solvent,filler,oven,hardness,cost,note
        0.50,0.40,0.10,100,48.9,6.6,
        0.70,0.20,0.10,160,63.5,9.6,old oven
        0.40,0.30,0.30,120,,6.1,tester broken"""
    )
)
rng = np.random.default_rng(0)


def run_experiments(runs):
    cure_factor = np.exp(-(((runs["oven"] - 130) / 70) ** 2))
    filler_effect = 80 * runs["filler"] * (1 - runs["filler"] / 0.6)
    noise = rng.normal(0, 2, len(runs))
    hardness = cure_factor * (100 * runs["resin"] + filler_effect) + noise
    cost = 8 * runs["resin"] + runs["solvent"] + 2 * runs["filler"] + runs["oven"] / 50
    return runs.assign(hardness=hardness.round(1), cost=cost.round(2))


# %%
# The three fractions must sum to 1, and a hardness below 50 is unacceptable. In a real
# campaign, add ``storage="coating.log"`` and run this script once a day.
optimizer = SAMOEA(
    {
        "resin": Real(0.2, 0.8, step=0.01),
        "solvent": Real(0.1, 0.6, step=0.01),
        "filler": Real(0.0, 0.5, step=0.01),
        "oven": Real(80, 150, step=5),
    },
    directions={"hardness": "maximize", "cost": "minimize"},
    constraints=[LinearConstraint([[1, 1, 1, 0]], 1, 1)],
    thresholds={"hardness": 50},
    random_state=0,
)
results_table["trial_id"] = optimizer.tell(results_table).trial_ids
for _ in range(7):
    runs = optimizer.ask(4, as_frame=True)
    results_table = pd.concat([results_table, run_experiments(runs)], ignore_index=True)
    report = optimizer.tell(results_table)
print(report)

# %%
# The ``trial_id`` identifies each row, so any later edit is a correction. Here the
# missing hardness is measured, and the run in the old oven is retracted.
results_table.loc[2, "hardness"] = 51.0
report = optimizer.tell(results_table.drop(index=1))
optimizer.remove_trials(report.missing)
print(report)

result = optimizer.result()
result.to_frame().head(7)

# %%
# Hardness is noisy, so the front and the recommendation use the surrogate.
table = result.to_frame()
design = result.recommend()
front = table.iloc[result.predicted_pareto_indices]
mean, std = result.predict(front, return_std=True)
hardness, cost = result.predict(design)[0]
print(design)

_, ax = plt.subplots(layout="constrained")
ax.plot(table["cost"], table["hardness"], ".", color="0.6", label="Measured")
ax.errorbar(mean[:, 1], mean[:, 0], 2 * std[:, 0], fmt="o", label="Predicted front")
ax.plot(cost, hardness, "*", markersize=18, zorder=3, label="Recommended")
ax.set(xlabel="Cost", ylabel="Hardness")
ax.legend()
plt.show()
