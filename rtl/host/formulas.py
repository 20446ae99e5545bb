"""The host's steps as formulas that mean the same in C and in NumPy.

A driver holds every value as a double, and rounds it to a float after each step that the model
takes in float32. For one addition, product or quotient, that gives the float32 result exactly.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from popcheck.model.datatypes import Array
from popcheck.model.host import Step, run_steps

# Of a value x and the step's operand k. `real` rounds to the step's precision.
FORMULAS = {
    "float32": "x",
    "float64": "x",
    "add": "x + k",
    "sub": "x - k",
    "mul": "x * k",
    "div": "x / k",
    "max": "fmax(x, k)",
    "min": "fmin(x, k)",
    "floor": "floor(x)",
    "ceil": "ceil(x)",
    "half_even": "rint(x)",
    "up": "copysign(ceil(fabs(x)), x)",
    "down": "trunc(x)",
    "half_up": "copysign(floor({real}(fabs(x) + 0.5)), x)",
    "half_down": "where(x < 0, -1.0, 1.0) * ceil({real}(fabs(x) - 0.5))",
    "sign": "where(x >= k, 1.0, -1.0)",
    "reaches": "where(x >= k, 1.0, 0.0)",
    "one_hot": "where(k < 0, x, where(x == k, 1.0, 0.0))",
    "abs": "fabs(x)",
    "signum": "where(x > 0, 1.0, where(x < 0, -1.0, 0.0))",
    "leaky": "where(x >= 0, x, x * k)",
    "whole": "where(fabs(x - rint(x)) <= k, rint(x), x)",
}
_OTHERS = ("count", "products", "take", "append", "choose")


class Inexact(Exception):
    """No driver could match this step to the last bit. The argument is its name."""


@dataclass(frozen=True, eq=False)
class Typed:
    """A step, with what it is given."""

    step: Step
    given: Array  # no frames, but their length and type

    @property
    def real(self) -> str:
        """The function that rounds as it does."""
        return "single" if run_steps([self.step], self.given).dtype == np.float32 else ""

    @property
    def formula(self) -> str:
        return f"{self.real}({FORMULAS[self.step.op].format(real=self.real)})"


def typed(steps: Sequence[Step], given: Array) -> Iterator[Typed]:
    for step in steps:
        if step.op not in (*FORMULAS, *_OTHERS):
            raise Inexact(step.op)
        yield Typed(step, given)
        given = run_steps([step], given)
