"""Cut a failing case's data down to the fewest frames that fail in the same way."""

from collections.abc import Callable
from dataclasses import replace

from popcheck.model.builder import part_of
from popcheck.model.datatypes import Array
from popcheck.model.io.files import npz_bytes
from popcheck.model.io.storage import network_bytes
from popcheck.scripts.api.inputs import plan_for, read_inputs, with_stimulus
from popcheck.scripts.api.options import Options
from popcheck.scripts.api.verify import verify
from popcheck.scripts.regression.cases import Case
from popcheck.tb.checking.failure import Failure

_MOST_TRIES = 100


def fewest(count: int, suspect: int, fails: Callable[[list[int]], bool]) -> list[int]:
    """Of frames 0 to `count` - 1, which fail, some that still do, and of which none can go.

    The shortest run that ends at the `suspect` comes first; then ever smaller pieces are left out.
    The search stops early after `_MOST_TRIES` simulations.
    """
    tried: dict[tuple[int, ...], bool] = {}

    def still(frames: list[int]) -> bool:
        if frames and (key := tuple(frames)) not in tried and len(tried) < _MOST_TRIES:
            tried[key] = fails(frames)
        return tried.get(tuple(frames), False)

    starts = (max(0, suspect + 1 - 2**power) for power in range(suspect.bit_length() + 1))
    runs = (list(range(start, suspect + 1)) for start in starts)
    kept = next(filter(still, runs), list(range(count)))
    size = len(kept) // 2
    while size:
        rests = (kept[:at] + kept[at + size :] for at in range(0, len(kept), size))
        if rest := next(filter(still, rests), None):
            kept, size = rest, min(size, len(rest) // 2)
        else:
            size //= 2
    return kept


def shrink(case: Case, failure: Failure) -> tuple[Case, int] | None:
    """The smaller case and its number of frames. None if it did not fail the same way again."""
    case, x = _with_data_apart(case)

    def cut(frames: list[int]) -> Case:
        return replace(case, files={**case.files, "data.npz": npz_bytes({"x": x[frames]})})

    def fails(frames: list[int]) -> bool:
        with cut(frames).on_disk() as options:
            again = verify(**options, workers=1).first_failure
        return again is not None and all(
            getattr(again, part) == getattr(failure, part) for part in ("check", "layer", "run")
        )

    # The bench's other runs make their own frames, so any one of the data's will do for them.
    in_data = failure.run == "data" or failure.check == "source_mismatch"
    kept = fewest(len(x), min(failure.frame or 0, len(x) - 1) if in_data else 0, fails)
    return (cut(kept), len(kept)) if len(kept) < len(x) or fails(kept) else None


def _with_data_apart(case: Case) -> tuple[Case, Array]:
    """The frames that the case runs, given or made up, and the case that lacks only them."""
    with case.on_disk() as given:
        chosen = Options.of({k: v for k, v in given.items() if k not in ("model", "data")})
        inputs = read_inputs(given["model"], given.get("data"), chosen.reading)
        design = plan_for(inputs.model, chosen.hardware)
    inputs = with_stimulus(inputs, design.cycles, chosen)
    files = {name: data for name, data in case.files.items() if not name.startswith("data")}
    options = {k: v for k, v in case.options.items() if k not in ("limit", "input_scale")}
    options["data"] = "data.npz"
    if inputs.data:
        if inputs.model.input_type:  # fewer frames might suggest a narrower one
            options["input_type"] = inputs.model.input_type
        return Case(files, options), inputs.data.x
    # Made-up frames are already encoded, so the host's steps before the hardware must go.
    assert inputs.frames is not None
    files = {name: data for name, data in files.items() if not name.startswith("model/")}
    files["network.npz"] = network_bytes(part_of(design.network))
    return Case(files, options | {"model": "network.npz", "argmax": False}), inputs.frames
