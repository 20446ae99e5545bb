"""From what a user names (a model, data, a folding) to a `Model`, `Data` and a `Design`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypedDict, Unpack, cast

import numpy as np

from popcheck.model.data import Data, DataLike, open_data, with_labels
from popcheck.model.datatypes import Ints
from popcheck.model.errors import InputError, about
from popcheck.model.files import read_settings
from popcheck.model.importers import load_model
from popcheck.model.network import Network
from popcheck.model.sources import Model
from popcheck.rtl.generate.design import DEFAULT_TOP, Design, Options, plan
from popcheck.rtl.generate.folder import ANOTHERS, Recipe
from popcheck.rtl.generate.folding import read_folds
from popcheck.tb.stations import Station
from popcheck.tb.stimulus import random_frames

_OWN_FRAMES, _OWN_CYCLES = 256, 100_000


class Reading(TypedDict, total=False):
    """How to read the model and the data."""

    limit: int | None
    input_scale: str | float | None
    input_type: str | None


class Hardware(TypedDict, total=False):
    """What hardware to make."""

    target_cycles: int | None
    folding: Path | str | Mapping[str, Any] | None
    argmax: bool
    top: str | None
    register_every: int | None
    port_bits: int | None
    primitives: str | None


class Choices(Reading, Hardware, total=False):
    pass


@dataclass(frozen=True, eq=False)
class Inputs:
    model: Model
    data: Data | None = None
    frames: Ints | None = None  # the data, encoded


def only(kind: type[Reading] | type[Hardware], choices: Choices) -> Choices:
    return cast(Choices, {k: v for k, v in choices.items() if k in kind.__annotations__})


def refuse_hardware(choices: Choices) -> None:
    if any(value not in (None, False) for value in only(Hardware, choices).values()):
        raise InputError("--rtl takes the hardware as it was built; leave out the options for it")


def label(thing: object, fallback: str) -> str:
    return str(thing) if isinstance(thing, str | Path) else fallback


def read_inputs(model: object, data: DataLike | None, **choices: Unpack[Choices]) -> Inputs:
    if unknown := set(choices) - set(Choices.__annotations__):
        raise TypeError(f"unknown option {min(unknown)!r}")
    limit, scale, kind = choices.get("limit"), choices.get("input_scale"), choices.get("input_type")
    if limit is not None and limit < 1:
        raise InputError(f"--limit {limit}: give 1 or more")
    if data is None:
        return Inputs(load_model(model, None, kind))
    # Telling a table's labels from its inputs takes the model, but a graph or a module can take
    # the data.
    read = open_data(data)
    stored = isinstance(model, str | Path) and not str(model).lower().endswith(".onnx")
    first = None if stored or isinstance(model, Model | Network) else read(None)[0]
    given = None if first is None else Data(first).scaled(scale)
    loaded = load_model(model, given.x if given else None, kind)
    x, labels = read(loaded.network)
    if not given or x is not first:
        given = Data(x).scaled(scale)
    if first is not None and loaded.input_type and first.shape != x.shape:
        loaded = load_model(model, given.x, kind)  # the labels had a say in the input's type
    given = with_labels(given, labels, loaded.network, data)
    with about(label(data, "the data")):
        given = given.fitted(loaded.network, limit)
        return Inputs(loaded, given, loaded.network.encode(given.x))


def choose_recipe(model: Model, **choices: Unpack[Choices]) -> Recipe:
    target, given = choices.get("target_cycles"), choices.get("folding")
    if target is not None and given is not None:
        raise InputError("--target-cycles and --folding both choose the folding; give one")
    every, top = choices.get("register_every"), choices.get("top") or DEFAULT_TOP
    options = Options(target, top=top, register_every=1 if every is None else every)
    options = replace(
        options, port_bits=choices.get("port_bits"), primitives=choices.get("primitives")
    )
    if given is not None:
        settings = given if isinstance(given, Mapping) else read_settings(Path(given), "JSON")
        with about(label(given, "the folding")):
            options = replace(options, folds=read_folds(model.network, settings))
    return Recipe(options, model.input_type, bool(choices.get("argmax")))


def design_from(model: Model, recipe: Recipe) -> Design:
    with about(model.name):
        try:
            network = model.network.with_argmax() if recipe.argmax else model.network
            return plan(network, recipe.options)
        except InputError:
            if recipe.is_anothers(model.network):
                raise InputError(ANOTHERS) from None
            raise


def with_stimulus(inputs: Inputs, design: Design | Station, seed: int, limit: int | None) -> Inputs:
    """Make inputs where the user gave none: in the source's units if there is one to compare."""
    if inputs.frames is not None:
        return inputs
    model, rng = inputs.model, np.random.default_rng(seed)
    count = limit or max(8, min(_OWN_FRAMES, _OWN_CYCLES // design.cycles))
    if not model.sources:
        kind, size = design.network.in_type, design.network.sizes[0]
        return replace(inputs, frames=random_frames(kind, size, count, rng))
    x = model.sources[0].sample(model.network, rng, count)
    return Inputs(model, Data(x), model.network.encode(x))
