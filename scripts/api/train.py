"""`popcheck train`: from a configuration and labelled data to `network.npz`."""

import hashlib
import io
import json
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock
from matplotlib.figure import Figure
from torch import Tensor, nn
from tqdm import tqdm

from popcheck.model.datatypes import Array
from popcheck.model.errors import InputError, about
from popcheck.model.io.data import DataLike
from popcheck.model.io.files import OutFolder, command, npz_bytes, read_npz, reading
from popcheck.model.io.storage import network_bytes
from popcheck.model.layers.group_sum import GroupSum
from popcheck.model.layers.lut import Lut
from popcheck.model.network import Network
from popcheck.model.nn import NeqLayer, narrow_wiring
from popcheck.model.nn.build import build_module
from popcheck.model.nn.config import Config, Recipe, read_config
from popcheck.model.nn.conversion import TorchSource
from popcheck.model.nn.dataset import Dataset, Split, load_dataset
from popcheck.model.nn.teacher import build_teacher
from popcheck.model.nn.training import Trainer, pick_device, scores_of, seeded
from popcheck.model.passes import merge_ensemble, simplify

_TEACHER_BATCH, _TEACHER_RATE = 128, 0.004
_RESULTS = ("network.npz", "training.json", "curve.png")
_HELD_OUT = ("test.npz", "test.csv")
_COMPARED_FRAMES = 2000  # of the training data, beside all of the held-out data


@dataclass(frozen=True, eq=False)
class Trained:
    network: Network
    path: Path  # of network.npz
    modules: tuple[nn.Module, ...]  # one for each member of an ensemble
    report: dict[str, Any]  # as in training.json
    earlier: tuple[Path, ...] = ()  # where the work that was in the folder has gone

    @property
    def accuracy(self) -> float | None:
        """On the test split, by the integer model."""
        accuracy: float | None = self.report["test_accuracy"]
        return accuracy

    def __str__(self) -> str:
        found = {split: self.report[f"{split}_accuracy"] for split in ("validation", "test")}
        parts = [f"{split} accuracy {a:.2%}" for split, a in found.items() if a is not None]
        if self.report["tables"]:
            parts.append(f"{self.report['tables']:,} tables")
        lines = [f"The earlier run in this folder is kept in {place}" for place in self.earlier]
        lines += [f"Left out {n!r}, which only names the rows" for n in self.report["id_columns"]]
        wrote = f"Wrote {self.path} after {self.report['seconds']:.0f} s"
        return "\n".join([*lines, f"{wrote}: {', '.join(parts) or 'done'}"])


@command
def train(
    config: Path | str | Mapping[str, Any],
    data: DataLike,
    *,
    out: Path | str,
    seed: int | None = None,
    progress: bool = True,
) -> Trained:
    """Train the network that `config` describes, and write it to `out`.

    The same call after a kill goes on from the last checkpoint, and gives the same network. The
    results or checkpoints of any other run in `out` move to `out/earlier1`, and so on.
    """
    settings = read_config(config)
    settings = settings if seed is None else replace(settings, seed=seed)
    dataset = load_dataset(data, settings.data)
    with about("the configuration" if isinstance(config, Mapping) else config):
        device = pick_device(settings.device)
        if settings.members > 1:  # refuse now what could not be merged afterwards
            merge_ensemble([_untrained(settings, dataset, member) for member in (1, 2)])
        modules = [_build(settings, dataset, number + 1) for number in range(settings.members)]
    folder = OutFolder(out)
    run = _Training(settings, dataset, folder, device)
    names = [*_RESULTS, *dataset.files, *folder.ours(_HELD_OUT), *run.checkpoints]
    folder.claim(names, to_set_aside=True)
    unfinished = folder.set_aside(run.other_checkpoints())
    run.train(modules, progress)
    network = simplify(merge_ensemble([_converted(module.cpu(), dataset) for module in modules]))
    span = float(dataset.train.x.min()), float(dataset.train.x.max())
    network = replace(
        network,
        input_range=None if dataset.columns else span,  # columns share no scale
        classes=dataset.class_names,
        columns=dataset.columns,
        label_column=dataset.label_column,
    )
    report = _report(network, modules, run)
    files = {
        **dataset.files,
        "curve.png": _curve(run.curves),
        "training.json": json.dumps(report, indent=1).encode(),
        "network.npz": network_bytes(network),
    }
    path = folder.path / "network.npz"
    with FileLock(folder.path / ".popcheck-train"):  # two runs may end at the same moment
        other = path.exists() and path.read_bytes() != files["network.npz"]
        finished = folder.set_aside([*_RESULTS, *_HELD_OUT]) if other else None
        folder.remove(set(_HELD_OUT) - set(files))
        folder.write(files)
    folder.remove(run.checkpoints)
    earlier = tuple(place for place in (unfinished, finished) if place)
    return Trained(network, path, tuple(modules), report, earlier)


class _Training:
    """The teacher, then each member: a stage each, with a checkpoint of its own."""

    def __init__(
        self, settings: Config, dataset: Dataset, folder: OutFolder, device: torch.device
    ) -> None:
        self.settings, self.dataset, self.folder, self.device = settings, dataset, folder, device
        self.stages = ["teacher", *(f"member{n + 1}" for n in range(settings.members))]
        self.checkpoints = [f"checkpoint_{stage}.npz" for stage in self.stages]
        self.curves: dict[str, list[list[float]]] = {}  # loss and validation accuracy by epoch
        self.resumed_epochs = 0
        self.started = time.perf_counter(), time.process_time()
        digest = hashlib.sha256(repr(replace(settings, checkpoint_seconds=0)).encode())
        for array in (dataset.train.x, dataset.train.y):
            digest.update(repr(array.shape).encode() + array.tobytes())
        self.fingerprint = digest.hexdigest()

    def other_checkpoints(self) -> list[str]:
        """Those in the folder that belong to a run with other settings or other data."""
        names = [name for name in self.folder.written() if name.startswith("checkpoint_")]
        return [name for name in self.folder.ours(names) if not self._state(name)]

    def _state(self, name: str) -> dict[str, Array]:
        """What a checkpoint holds, if it is there and is this run's."""
        path = self.folder.path / name
        state = read_npz(path) if path.exists() else {}
        return state if str(state.get("fingerprint")) == self.fingerprint else {}

    def train(self, modules: list[nn.Sequential], progress: bool) -> None:
        settings, data, teacher = self.settings, self.dataset, self.settings.teacher
        x, targets = self._tensors(data.train)
        total = teacher.epochs + settings.members * settings.train.epochs
        with tqdm(total=total, unit="epoch", disable=not progress, mininterval=1) as bar:
            if teacher.epochs:
                with seeded(settings.seed, 0):
                    module = build_teacher(
                        x.shape[1:], data.classes, teacher.width, data.categories
                    )
                recipe = Recipe(teacher.epochs, _TEACHER_BATCH, _TEACHER_RATE)
                self._fit(0, module, x, targets, recipe, bar)
                soft = (scores_of(module, x) / teacher.temperature).softmax(1)
                hard = nn.functional.one_hot(targets, data.classes).float()
                targets = hard.lerp(soft, teacher.weight)
            for stage, module in enumerate(modules, 1):
                self._fit(stage, module, x, targets, settings.train, bar)

    def _fit(
        self, stage: int, module: nn.Module, x: Tensor, targets: Tensor, recipe: Recipe, bar: Any
    ) -> None:
        settings, name = self.settings, self.checkpoints[stage]
        trainer = Trainer(module, x, targets, recipe, settings.augment, (settings.seed, stage, 1))
        curve = self.curves[self.stages[stage]] = self._resume(trainer, name)
        bar.total -= len(curve)  # so that the estimate rests on the epochs of this run alone
        bar.set_description(self.stages[stage] + (" (resumed)" if curve else ""))
        held_x, held_y = self._tensors(self.dataset.validation)
        saved = time.monotonic()
        while trainer.epochs_done < recipe.epochs:
            loss, accuracy = trainer.epoch(), np.nan
            if len(held_y):
                accuracy = float((scores_of(module, held_x).argmax(1) == held_y).double().mean())
            curve.append([loss, accuracy])
            shown = f", validation {accuracy:.2%}" if len(held_y) else ""
            bar.set_postfix_str(f"loss {loss:.4f}{shown}", refresh=False)
            bar.update()
            due = time.monotonic() - saved >= settings.checkpoint_seconds
            if due or trainer.epochs_done == recipe.epochs:
                state = {**trainer.state(), "curve": curve, "fingerprint": self.fingerprint}
                self.folder.write({name: npz_bytes(state)})
                saved = time.monotonic()
        module.eval()

    def _resume(self, trainer: Trainer, name: str) -> list[list[float]]:
        """The curve so far."""
        if not (state := self._state(name)):
            return []
        with reading(self.folder.path / name, "a checkpoint"):
            trainer.restore(state)
        self.resumed_epochs += trainer.epochs_done
        return list(state["curve"].tolist())

    def _tensors(self, split: Split) -> tuple[Tensor, Tensor]:
        x = split.x if split.x.dtype == np.uint8 else split.x.astype(np.float32)
        return torch.tensor(x, device=self.device), torch.tensor(split.y, device=self.device)


def _build(settings: Config, dataset: Dataset, member: int) -> nn.Sequential:
    with seeded(settings.seed, member):
        return build_module(settings.layers, dataset.train.x, dataset.classes, dataset.categories)


def _untrained(settings: Config, dataset: Dataset, member: int) -> Network:
    module = _build(settings, dataset, member)
    narrow_wiring(module, 1)
    return TorchSource(module, dataset.train.x.shape[1:]).network


def _converted(module: nn.Module, dataset: Dataset) -> Network:
    source = TorchSource(module, dataset.train.x.shape[1:])
    for x in (dataset.train.x[:_COMPARED_FRAMES], dataset.validation.x, dataset.test.x):
        if len(x) and (first := source.compare(source.network, x).first):
            raise InputError(f"PyTorch and its conversion differ ({first}); please report this")
    return source.network


def _report(network: Network, modules: list[nn.Sequential], run: _Training) -> dict[str, Any]:
    def accuracy(split: Split) -> float | None:
        return float(np.mean(network.predict(split.x)[1] == split.y)) if len(split.y) else None

    blocks: dict[str, int] = {}
    for layer in (layer for module in modules for layer in module):
        if isinstance(layer, NeqLayer):
            blocks[layer.block.name] = blocks.get(layer.block.name, 0) + layer.blocks
    return {
        "seed": run.settings.seed,
        "device": str(run.device),
        "id_columns": list(run.dataset.id_columns),
        "train_accuracy": accuracy(run.dataset.train),
        "validation_accuracy": accuracy(run.dataset.validation),
        "test_accuracy": accuracy(run.dataset.test),
        "blocks_trained": blocks,
        "tables": sum(layer.out_len for layer in network.layers if isinstance(layer, Lut)),
        "counted": sum(layer.in_len for layer in network.layers if isinstance(layer, GroupSum)),
        "resumed_epochs": run.resumed_epochs,
        "seconds": round(time.perf_counter() - run.started[0], 1),
        "cpu_seconds": round(time.process_time() - run.started[1], 1),
    }


def _curve(curves: Mapping[str, list[list[float]]]) -> bytes:
    validated = not np.isnan(next(iter(curves.values()))[0][1])
    titles = ["training loss", "validation accuracy"][: 1 + validated]
    figure = Figure((5 * len(titles), 3.5), layout="constrained")
    for column, title in enumerate(titles):
        axes = figure.add_subplot(1, len(titles), column + 1, xlabel="epoch", title=title)
        for stage, curve in curves.items():
            axes.plot(range(1, len(curve) + 1), np.array(curve)[:, column], ".-", label=stage)
        axes.legend()
    image = io.BytesIO()
    figure.savefig(image, format="png")
    return image.getvalue()
