"""
SAMOEA as an Optuna sampler
===========================

One argument puts SAMOEA behind an existing Optuna study. Here it runs beside
Optuna's default sampler on the three objectives of DTLZ2, whose front is the
positive part of the unit sphere.
"""

# %%
import matplotlib.pyplot as plt
import moocore
import numpy as np
import optuna

from skdominance.datasets import get_problem
from skdominance.optuna import SAMOEASampler
from skdominance.plotting import ParetoFrontDisplay

optuna.logging.set_verbosity(optuna.logging.WARNING)
problem = get_problem("dtlz2", n_var=8)


def objective(trial):
    x = [trial.suggest_float(f"x{i}", 0, 1) for i in range(problem.n_var)]
    return problem(x).tolist()


samplers = {"SAMOEA": SAMOEASampler(seed=0), "TPE": optuna.samplers.TPESampler(seed=0)}
values = {}
for name, sampler in samplers.items():
    study = optuna.create_study(directions=["minimize"] * 3, sampler=sampler)
    study.optimize(objective, n_trials=100)
    values[name] = np.array([trial.values for trial in study.trials])

# %%
# IGD+ is the mean distance from the true front to the points found.
_, ax = plt.subplots(layout="constrained")
front = problem.pareto_front()
trial_counts = range(10, 101)
for name, F in values.items():
    igd_plus = [moocore.igd_plus(F[:n], front) for n in trial_counts]
    ax.plot(trial_counts, igd_plus, label=name)
ax.set(xlabel="Trials", ylabel="IGD+ (lower is better)", ylim=0)
ax.legend()
plt.show()

# %%
# The display takes any array of objective values.
display = ParetoFrontDisplay(values["SAMOEA"]).plot()
display.ax_.view_init(elev=20, azim=25)
plt.show()
