"""The training loop: Adam, augmentation, the search for wiring, and state that can be resumed."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from popcheck.model.datatypes import Array
from popcheck.model.errors import InputError
from popcheck.model.nn.config import Augment, Recipe
from popcheck.model.nn.export import evaluating, to_numpy
from popcheck.model.nn.neq import narrow_wiring
from popcheck.model.nn.wiring import WiringSearch

_MOVES = 16  # in a batch: frames that move alike share one sampling grid, which is the cost
_EVAL_BATCH = 500


def pick_device(name: str = "auto") -> torch.device:
    """A GPU if there is one, unless `name` says otherwise."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        return torch.zeros(1, dtype=torch.float64, device=name).device
    except (RuntimeError, AssertionError, TypeError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"cannot train on device {name!r} ({reason}); use auto or cpu") from None


@contextmanager
def seeded(*key: int) -> Iterator[None]:
    """Make PyTorch's randomness a function of `key`, and leave the caller's as it was."""
    gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else ()  # type: ignore[no-untyped-call]
    with torch.random.fork_rng(devices=gpus):
        torch.manual_seed(int(np.random.SeedSequence(key).generate_state(1)[0]))
        yield


def augment(x: Tensor, by: Augment) -> Tensor:
    """Shift, rotate and zoom images at random, and add noise to any input."""
    x = x.float()
    if by.shift or by.rotate or by.zoom:
        if x.ndim != 4:
            raise InputError(
                f"only images can be moved, but inputs have shape {tuple(x.shape[1:])}"
            )
        moves, (height, width) = math.gcd(len(x), _MOVES), x.shape[2:]
        angle, zoom, right, down = torch.rand(4, moves, device=x.device) * 2 - 1
        angle, zoom = angle * math.radians(by.rotate), 1 + zoom * by.zoom
        cos, sin = angle.cos() * zoom, angle.sin() * zoom
        across = [cos, -sin * height / width, right * 2 * by.shift / width]
        along = [sin * width / height, cos, down * 2 * by.shift / height]
        groups = x.reshape(moves, -1, height, width)
        matrices = torch.stack(across + along, 1).view(moves, 2, 3)
        grid = nn.functional.affine_grid(matrices, list(groups.shape), align_corners=False)
        moved = nn.functional.grid_sample(groups, grid, padding_mode="border", align_corners=False)
        x = moved.view_as(x)
    return x + by.noise * torch.randn_like(x) if by.noise else x


def scores_of(module: nn.Module, x: Tensor) -> Tensor:
    with evaluating(module):
        return torch.cat([module(batch.float()) for batch in torch.split(x, _EVAL_BATCH)])


class Trainer:
    """Trains `module` on frames `x`, an epoch at a time.

    `targets` holds labels, or each frame's class probabilities. An epoch's randomness depends only
    on `seed` and its number, so a run that is restored goes on exactly as it would have.
    """

    def __init__(
        self,
        module: nn.Module,
        x: Tensor,
        targets: Tensor,
        recipe: Recipe = Recipe(),  # noqa: B008 (frozen)
        moves: Augment = Augment(),  # noqa: B008 (frozen)
        seed: tuple[int, ...] = (0,),
    ) -> None:
        self.module, self.x, self.targets = module.to(x.device), x, targets
        self.recipe, self.moves, self.seed, self.epochs_done = recipe, moves, seed, 0
        self.optimizer = torch.optim.Adam(module.parameters(), fused=True)
        self.batch = min(recipe.batch, len(x))
        self.epoch_steps = len(x) // self.batch
        self.steps = recipe.epochs * self.epoch_steps
        searches = any(isinstance(part, WiringSearch) for part in module.modules())
        self.search_steps = int(self.steps * recipe.search) if searches else 0

    def epoch(self) -> float:
        """Train for one more epoch, and return its mean loss."""
        total, first = torch.zeros((), device=self.x.device), self.epochs_done * self.epoch_steps
        self.module.train()
        with seeded(*self.seed, self.epochs_done):
            order = torch.randperm(len(self.x), device=self.x.device)
            batches = order[: self.epoch_steps * self.batch].view(-1, self.batch)
            for step, batch in enumerate(batches, first):
                if step <= self.search_steps:
                    narrow_wiring(self.module, (step + 1) / (self.search_steps + 1))
                self.optimizer.param_groups[0]["lr"] = self._rate(step)
                scores = self.module(augment(self.x.index_select(0, batch), self.moves))
                loss = nn.functional.cross_entropy(scores, self.targets[batch])
                self.optimizer.zero_grad()
                loss.backward()  # type: ignore[no-untyped-call]
                self.optimizer.step()
                total += loss.detach()
        self.epochs_done += 1
        if not total.isfinite():
            raise InputError(f"the training diverged in epoch {self.epochs_done}; lower the rate")
        return float(total) / self.epoch_steps

    def _rate(self, step: int) -> float:
        if step < self.search_steps:
            return self.recipe.search_rate
        done = (step - self.search_steps) / (self.steps - self.search_steps)
        return self.recipe.rate * (1 + math.cos(math.pi * done)) / 2

    def state(self) -> dict[str, Array]:
        """Plain arrays, from which `restore` continues."""
        state = {f"module/{name}": to_numpy(v) for name, v in self.module.state_dict().items()}
        for number, moments in self.optimizer.state_dict()["state"].items():
            state |= {f"adam/{number}/{name}": to_numpy(v) for name, v in moments.items()}
        return state | {"epochs": np.array(self.epochs_done)}

    def restore(self, state: Mapping[str, Array]) -> None:
        weights: dict[str, Tensor] = {}
        moments: dict[int, dict[str, Tensor]] = {}
        parameters = list(self.module.parameters())
        for name, array in state.items():
            owner, *path = name.split("/")
            if owner == "module":
                weights[path[0]] = torch.tensor(array)
            elif owner == "adam":
                number, value = int(path[0]), torch.tensor(array)
                if value.ndim:  # fused Adam assumes that it lies in memory as its parameter does
                    value = torch.empty_like(parameters[number]).copy_(value)
                moments.setdefault(number, {})[path[1]] = value
        self.module.load_state_dict(weights)
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": moments})
        self.epochs_done = int(state["epochs"])
