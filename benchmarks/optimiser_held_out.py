"""Design problems on which no default was tuned.

Four are from Tanabe and Ishibuchi (2020), with the constants and bounds of their
reference implementation; the clutch and the water resource problem are pymoo's.
The functions have the form of those in `optimiser_engineering`.
"""

import numpy as np

from benchmarks.optimiser_engineering import sum_violations
from benchmarks.optimiser_problems import Case, make_engineering_case, make_pymoo_case
from skdominance.optimize import Integer

# The standard wire diameters within the coil spring's bounds, in inches.
_WIRE_DIAMETERS = np.array(
    [
        *(0.092, 0.105, 0.12, 0.135, 0.148, 0.162, 0.177, 0.192, 0.207),
        *(0.225, 0.244, 0.263, 0.283, 0.307, 0.331, 0.362, 0.394, 0.4375, 0.5),
    ]
)


def evaluate_pressure_vessel(shell_gauge, head_gauge, radius, length):
    """RE23: the cost, and the total violation of three limits."""
    shell = shell_gauge / 16
    head = head_gauge / 16
    cost = radius * (0.6224 * shell * length + 1.7781 * head * radius)
    cost += shell**2 * (3.1661 * length + 19.84 * radius)
    volume = np.pi * radius**2 * (length + 4 * radius / 3)
    limits = 0.0193 * radius - shell, 0.00954 * radius - head, 1_296_000 - volume
    return [cost, sum_violations(*limits)], []


def evaluate_coil_spring(n_coils, diameter, wire):
    """RE25: the volume of steel, and the total violation of five limits.

    The published problem has a sixth limit, which is identically 0.
    """
    wire = _WIRE_DIAMETERS[np.abs(np.subtract.outer(wire, _WIRE_DIAMETERS)).argmin(-1)]
    index = diameter / wire
    wahl_factor = (4 * index - 1) / (4 * index - 4) + 0.615 / index
    stiffness = 11.5e6 * wire / (8 * n_coils * index**3)
    limits = [
        8000 * wahl_factor * index / (np.pi * wire**2) - 189_000,
        1000 / stiffness + 1.05 * (n_coils + 2) * wire - 14,
        3 - index,
        300 / stiffness - 6,
        700 / stiffness - 1.25,
    ]
    volume = np.pi**2 * diameter * wire**2 * (n_coils + 2) / 4
    return [volume, sum_violations(*limits)], []


def evaluate_gear_train(a, b, c, d):
    """CRE25: the error of the gear ratio and the largest gear, by numbers of teeth."""
    error = np.abs(6.931 - c * d / (a * b))
    return [error, np.max([a, b, c, d], axis=0)], [error / 6.931 - 0.5]


def evaluate_ship_design(length, beam, depth, draft, knots, block):
    """CRE32: a bulk carrier's transport cost, weight and negated annual cargo."""
    displacement = 1.025 * length * beam * draft * block
    froude = 0.5144 * knots / np.sqrt(9.8065 * length)
    admiralty = np.polyval([4977.06, -8105.61, 4456.51], block)
    admiralty += froude * np.polyval([-10847.2, 12817.0, -6960.32], block)
    power = displacement ** (2 / 3) * knots**3 / admiralty
    outfit = length**0.8 * beam**0.6 * depth**0.3 * block**0.1
    steel = 0.034 * length**1.7 * beam**0.7 * depth**0.4 * block**0.5
    weight = steel + outfit + 0.17 * power**0.9
    deadweight = displacement - weight
    sea_days = 5000 / 24 * knots
    daily_fuel = 0.19 * 0.024 * power + 0.2
    cargo = deadweight - daily_fuel * (sea_days + 5) - 2 * deadweight**0.5
    n_trips = 350 / (sea_days + cargo / 4000 + 1)
    annual_cost = 0.26 * (2000 * steel**0.85 + 3500 * outfit + 2400 * power**0.8)
    annual_cost += 40_000 * deadweight**0.3
    annual_cost += n_trips * (105 * daily_fuel * sea_days + 6.3 * deadweight**0.8)
    metacentre = 0.53 * draft + (0.085 * block - 0.002) * beam**2 / (draft * block)
    return [annual_cost / (cargo * n_trips), weight, -cargo * n_trips], [
        6 - length / beam,
        length / depth - 15,
        length / draft - 19,
        draft - 0.45 * deadweight**0.31,
        draft - 0.7 * depth - 0.7,
        deadweight - 50_000,
        3000 - deadweight,
        froude - 0.32,
        0.07 * beam + 1 + 0.52 * depth - metacentre,
    ]


def make_clutch_case() -> Case:
    """Wrap pymoo's clutch, which declares 19 constraints and returns 8."""
    from pymoo.problems.multi.clutch import Clutch

    problem = Clutch()
    problem.n_ieq_constr = 8
    return Case(
        [Integer(0, int(high)) for high in problem.xu],
        lambda x: problem.evaluate(np.array(x, int), return_values_of=["F", "G"]),
        None,
        problem.n_obj,
        problem.n_ieq_constr,
    )


def make_water_case() -> Case:
    from pymoo.problems.multi.wrm import WRM

    return make_pymoo_case(WRM())


HELD_OUT = {
    "pressure-vessel": lambda: make_engineering_case(
        evaluate_pressure_vessel, *[Integer(1, 100)] * 2, (10, 200), (10, 240)
    ),
    "coil-spring": lambda: make_engineering_case(
        evaluate_coil_spring, Integer(1, 70), (0.6, 3), (0.09, 0.5)
    ),
    "gear-train": lambda: make_engineering_case(
        evaluate_gear_train, *[Integer(12, 60)] * 4
    ),
    "ship-design": lambda: make_engineering_case(
        evaluate_ship_design,
        *[(150, 274.32), (20, 32.31), (13, 25), (10, 11.71), (14, 18), (0.63, 0.75)],
    ),
    "clutch-brake": make_clutch_case,
    "water-resources": make_water_case,
}
