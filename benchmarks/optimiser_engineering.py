"""Design problems of Tanabe and Ishibuchi (2020), Applied Soft Computing 89, 106078.

Each function takes one argument a variable, numbers or arrays alike, and returns
the objectives and the constraints, which are met where at most 0.
"""

import numpy as np


def sum_violations(*constraints):
    return sum(np.maximum(g, 0.0) for g in constraints)


def evaluate_four_bar_truss(a, b, c, d):
    """RE21: the volume and the joint's displacement, by the bars' cross-sections."""
    volume = 200 * (2 * a + 2**0.5 * b + c**0.5 + d)
    return [volume, 0.02 * (1 / a + 2**0.5 / b - 2**0.5 / c + 1 / d)], []


def evaluate_hatch_cover(flange, height):
    """RE24: the weight, and the total violation of four limits."""
    bending = 4500 / (flange * height)
    deflection = 562 / (700 * flange * height**2)
    loads = bending / 700, 4 / height, deflection / 1.5, bending / (7000 * flange**2)
    return [flange + 120 * height, sum_violations(*(load - 1 for load in loads))], []


def evaluate_disc_brake(inner, outer, force, n_surfaces):
    """CRE23: the mass and the stopping time, under four constraints."""
    area = outer**2 - inner**2
    arm = (outer**3 - inner**3) / area
    torque = force * n_surfaces * arm
    return [4.9e-5 * area * (n_surfaces - 1), 9.82e6 / torque], [
        20 - (outer - inner),
        force / (3.14 * area) - 0.4,
        2.22e-3 * force * arm / area - 1,
        900 - 2.66e-2 * torque,
    ]


def evaluate_crashworthiness(a, b, c, d, e):
    """RE34: a car's mass, deceleration and toe-board intrusion, by five gauges."""
    mass = 1640.2823 + 2.3573285 * a + 2.3220035 * b + 4.5688768 * c
    mass += 7.7213633 * d + 4.4559504 * e
    deceleration = (
        6.5856
        + a * (1.15 - 0.1106 * a - 0.3695 * d + 0.0861 * e)
        + b * (0.3628 * d - 1.0427)
        + c * (0.9738 - 0.3437 * c)
        + d * (0.8364 + 0.1764 * d)
    )
    intrusion = (
        a * (0.0181 - 0.0073 * b)
        + b * (0.1024 - 0.0241 * b + 0.024 * c - 0.0118 * d)
        + c * (0.0421 - 0.0204 * d - 0.008 * e)
        + 0.0109 * d**2
        - 0.0551
    )
    return [mass, deceleration, intrusion], []


def evaluate_speed_reducer(face, module, teeth, length1, length2, shaft1, shaft2):
    """RE35: a gearbox's weight, a shaft's stress, and the violation of 11 limits."""
    pitch = module * teeth
    weight = 0.7854 * face * module**2 * (teeth**2 / 0.3 + 14.933 * teeth - 43.0934)
    stresses = []
    limits = [pitch - 40, face / module - 12, 5 - face / module]
    for length, shaft, torsion, max_stress, margin in [
        (length1, shaft1, 1.69e7, 1300, 1.5),
        (length2, shaft2, 1.575e8, 1100, 1.1),
    ]:
        weight += shaft**2 * (7.477 * shaft + 0.7854 * length - 1.508 * face)
        stresses.append(10 * np.sqrt((745 * length / pitch) ** 2 + torsion) / shaft**3)
        deflection = length**3 / (pitch * shaft**4) - 1 / 1.93
        limits += [stresses[-1] - max_stress, deflection, 1.9 + margin * shaft - length]
    limits += [1 / (face * module * pitch) - 1 / 27, 1 / (face * pitch**2) - 1 / 397.5]
    return [weight, stresses[0], sum_violations(*limits)], []


def evaluate_rocket_injector(a, h, o, t):
    """RE37: two temperatures and the length of combustion, by four dimensions."""
    face = (
        0.692
        + a * (0.477 - 0.167 * a - 0.0129 * h - 0.0634 * o - 0.0521 * t)
        + h * (-0.687 + 0.0796 * h - 0.0257 * o + 0.00156 * t)
        + o * (-0.08 + 0.0877 * o + 0.00198 * t)
        + t * (-0.065 + 0.0184 * t)
    )
    length = (
        0.153
        + a * (-0.322 + 0.175 * a + 0.0185 * h - 0.251 * o + 0.0134 * t)
        + h * (0.396 - 0.0701 * h + 0.179 * o + 0.0296 * t)
        + o * (0.424 + 0.015 * o + 0.0752 * t)
        + t * (0.0226 + 0.0192 * t)
    )
    tip = (
        0.37
        + a * (-0.205 - 0.135 * a + 0.0141 * h + 0.208 * o + 0.353 * t)
        + h * (0.0307 + 0.0998 * h - 0.0301 * o)
        + o * (0.108 - 0.226 * o - 0.0497 * t)
        + t * (1.019 - 0.423 * t)
        + a * (a * (0.202 * h - 0.281 * o) - 0.342 * h**2 - 0.184 * t**2)
        + h * o * (0.281 * (o - a) - 0.245 * h)
    )
    return [face, length, tip], []
