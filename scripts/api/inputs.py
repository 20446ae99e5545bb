"""From what a user names (a model, data, an RTL folder) to a `Model`, `Data` and a `Design`."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from popcheck.model.datatypes import Ints
from popcheck.model.errors import InputError, about
from popcheck.model.importers import load_model
from popcheck.model.io.data import Data, DataLike, open_data, with_labels
from popcheck.model.io.options import Reading
from popcheck.model.network import Network
from popcheck.model.sources import Model
from popcheck.rtl.generate.manifest import Manifest, read_manifest
from popcheck.rtl.generate.options import Hardware
from popcheck.rtl.generate.planner import Plan, plan
from popcheck.scripts.api.options import Options
from popcheck.tb.stimulus.frames import random_frames

_OWN_FRAMES, _OWN_CYCLES = 256, 100_000


@dataclass(frozen=True, eq=False)
class Inputs:
    model: Model
    data: Data | None = None
    frames: Ints | None = None  # the data, encoded


def read_inputs(model: object, data: DataLike | None, reading: Reading) -> Inputs:
    limit, scale, kind = reading.limit, reading.input_scale, reading.input_type
    Data(np.zeros(0)).scaled(scale)  # refuses a bad one
    step = "" if scale is None else str(scale)
    if data is None:
        return Inputs(load_model(model, None, kind, step))
    # Telling a table's labels from its inputs takes the model, but a graph or a module can take
    # the data.
    read = open_data(data)
    stored = isinstance(model, str | Path) and not str(model).lower().endswith(".onnx")
    first = None if stored or isinstance(model, Model | Network) else read(None)[0]
    given = None if first is None else Data(first).scaled(scale)
    loaded = load_model(model, given.x if given else None, kind, step)
    x, labels = read(loaded.network)
    if not given or x is not first:
        given = Data(x).scaled(scale)
    if first is not None and loaded.input_type and first.shape != x.shape:
        loaded = load_model(model, given.x, kind, step)  # the labels had a say in the input's type
    given = with_labels(given, labels, loaded.network, data)
    with about(data if isinstance(data, str | Path) else "the data"):
        given = given.fitted(loaded.network, limit)
        return Inputs(loaded, given, loaded.network.encode(given.x))


def plan_for(model: Model, hardware: Hardware) -> Plan:
    with about(model.name):
        return plan(model.network, hardware)


def as_built(rtl: Path, options: Options) -> tuple[Manifest, Options]:
    """A folder's description, and the options with the input's type that it was built for."""
    manifest, reading = read_manifest(rtl), options.reading
    if options.hardware != Hardware():
        raise InputError("--rtl takes the hardware as it was built; leave out the options for it")
    reading = replace(reading, input_type=reading.input_type or manifest.input_type)
    return manifest, replace(options, reading=reading)


def with_stimulus(inputs: Inputs, cycles: int, options: Options) -> Inputs:
    """Make inputs where the user gave none: in the source's units if there is one to compare.

    `cycles` is the time that a frame takes.
    """
    if inputs.frames is not None:
        return inputs
    model, rng = inputs.model, np.random.default_rng(options.settings.seed)
    count = options.reading.limit or max(8, min(_OWN_FRAMES, _OWN_CYCLES // cycles))
    if not model.sources:
        frames = random_frames(model.network.in_type, model.network.in_size, count, rng)
        return replace(inputs, frames=frames)
    x = model.sources[0].sample(model.network, rng, count)
    return Inputs(model, Data(x), model.network.encode(x))
