"""cocotb's own calls to the simulator, for what happens on every cycle.

`pin.value` wraps these in objects that cost a third of a cycle. They are private, so
pyproject.toml holds cocotb to the versions that have been tested.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from cocotb.handle import _GPISetAction


def reader(pin: Any) -> Callable[[], str]:
    """Gives `str(pin.value)`."""
    read: Callable[[], str] = pin._handle.get_signal_val_binstr
    return read


def immediate_writer(pin: Any) -> Callable[[int], None]:
    """Does `pin.value = Immediate(number)`, for a pin of up to 32 bits."""
    return partial(pin._handle.set_signal_val_int, _GPISetAction.NO_DELAY.value)
