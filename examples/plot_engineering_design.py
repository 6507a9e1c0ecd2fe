"""
Designing a beam in 80 simulations
==================================

A cantilever of hollow rectangular section carries a load at its tip. We want it
light and stiff, it must not yield, and we may choose its material. The formulas
below represent a slow simulation.
"""

# %%
# The function takes a dict and returns the objectives and the constraints, which
# are satisfied where they are at most 0.
import matplotlib.pyplot as plt

from skdominance.optimize import Integer, Real, minimize
from skdominance.plotting import ParetoFrontDisplay, ParityDisplay, SliceDisplay

LENGTH, LOAD = 1.5, 3000.0  # m, N
# Density in kg/m3, Young's modulus and allowed stress in Pa.
MATERIALS = {
    "steel": (7850, 210e9, 235e6),
    "aluminium": (2700, 69e9, 160e6),
    "titanium": (4430, 114e9, 550e6),
}


def simulate_beam(design):
    density, modulus, max_stress = MATERIALS[design["material"]]
    width, height, wall = (design[name] / 1000 for name in ("width", "height", "wall"))
    inner_width, inner_height = width - 2 * wall, height - 2 * wall
    mass = density * LENGTH * (width * height - inner_width * inner_height)
    inertia = (width * height**3 - inner_width * inner_height**3) / 12
    deflection = LOAD * LENGTH**3 / (3 * modulus * inertia)
    stress = LOAD * LENGTH * height / (2 * inertia)
    objectives = {"Mass (kg)": mass, "Tip deflection (mm)": 1000 * deflection}
    return objectives, {"overstress": stress / max_stress - 1}


space = {
    "width": Real(30, 100),
    "height": Real(40, 140),
    "wall": Integer(2, 10),
    "material": list(MATERIALS),
}

# %%
# Thin walls buckle. This constraint is known in advance, so no proposal violates it.


def compute_slenderness_violation(design):
    return design["height"] / design["wall"] - 40


result = minimize(
    simulate_beam,
    space,
    constraints=compute_slenderness_violation,
    n_evals=80,
    random_state=0,
)
result.summary()

# %%
# Most evaluations end up on or near the front. The star is the recommended design.
display = ParetoFrontDisplay.from_result(result)
display.ax_.set_yscale("log")
plt.show()

# %%
# The model predicts each evaluation from the others. The nearer the points are to the
# diagonal, the more its predictions can be trusted.
ParityDisplay.from_result(result)
plt.show()

# %%
# The predicted effect of changing one variable of the recommended design:
SliceDisplay.from_result(result)
plt.show()

# %%
# The best compromise among the designs that deflect by at most 5 mm:
design = result.recommend({"Tip deflection (mm)": 5})
print(design, simulate_beam(design)[0])
