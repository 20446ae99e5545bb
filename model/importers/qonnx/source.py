"""Compare a network with the graph that it came from, as qonnx's executor runs it.

The two must agree exactly at every quantizer and in the scores. A frame in which they do not is
run again with each float sum replaced by the exact one, after a check that the two are within the
float sum's rounding bound. If that run agrees everywhere, rounding was the whole difference and
the frame is a tie. The exact sums never come from the network under test, so a wrong threshold or
weight cannot pass as one.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np

from popcheck.model.datatypes import Array, Ints
from popcheck.model.errors import about
from popcheck.model.host import run_steps
from popcheck.model.importers.qonnx.graph import Node
from popcheck.model.importers.qonnx.inputs import parse_type
from popcheck.model.importers.qonnx.layout import to_hardware
from popcheck.model.importers.qonnx.lowering import Lowered
from popcheck.model.network import Network, arrange, layer_name
from popcheck.model.sources import Agreement, Difference

_BATCH_VALUES = 2**21  # in a batch's widest tensor: enough to pay for the executor's set-up


@dataclass(frozen=True, eq=False)
class Check:
    """Values of the source's beside the model's, each frames x positions."""

    layer: str
    expected: Array
    actual: Array
    wrong: Array

    @classmethod
    def equal(cls, layer: str, expected: Array, actual: Array) -> "Check":
        if expected.shape != actual.shape:
            actual = np.full(expected.shape, np.nan)
        return cls(layer, expected, actual, expected != actual)


class Trial:
    """The values that a network gives for a batch, to hold a source's against."""

    def __init__(self, lowered: Lowered, network: Network, x: Array) -> None:
        self.lowered, self.network, self.x = lowered, network, x
        self.activations = network.activations(network.encode(x))

    def at(self, node: Node, values: Array) -> Iterator[Check]:
        """Check the output of a quantizer. Other nodes have no counterpart in the network."""
        if (tap := self.lowered.taps.get(node)) and not tap.sums:
            ours = self.activations[min(tap.activation, len(self.activations) - 1)]
            if ours.shape[1] == tap.order.max() + 1:
                ours = run_steps(tap.steps, ours)
            yield Check.equal(tap.layer, to_hardware(values, tap.order), ours)

    def at_end(self, values: Array) -> Iterator[Check]:
        expected = values.reshape(len(values), -1)
        scores, labels = self.network.decode(self.activations[-1])
        last = layer_name(len(self.network.layers) - 1)
        if self.network.label_rule != "value":  # an argmax in hardware leaves only the label
            yield Check.equal(last, expected, scores)
        yield Check.equal(last, self.lowered.network.labels(expected)[:, None], labels[:, None])

    def exact_sums(self, node: Node) -> tuple[Array, Array] | None:
        """For a product: its exact output and the bound on its rounding, in the source's shape."""
        if not (tap := self.lowered.taps.get(node)) or not tap.sums:
            return None
        exact, bound = tap.sums.exact(self._imported[tap.activation])
        return exact.take(tap.order, axis=1), bound.take(tap.order, axis=1)

    @cached_property
    def _imported(self) -> list[Ints]:
        imported = self.lowered.network
        if imported is self.network:
            return self.activations
        return imported.activations(imported.encode(self.x))


class QonnxSource:
    name = "qonnx"

    def __init__(self, lowered: Lowered) -> None:
        self.lowered = lowered

    def compare(self, network: Network, x: Array) -> Agreement:
        x = arrange(x, self.lowered.network.input_shape)
        labels: list[Ints] = [np.zeros(0, np.int64)]
        mismatches, ties, first = 0, 0, None
        for start in range(0, len(x), self._batch):
            batch = x[start : start + self._batch]
            scores, checks = self.observe(Trial(self.lowered, network, batch))
            labels.append(self.lowered.network.labels(scores.reshape(len(batch), -1)))
            differing = np.flatnonzero(_wrong_frames(checks))
            if not differing.size:
                continue
            checks = list(self.explain(Trial(self.lowered, network, batch[differing])))
            wrong = _wrong_frames(checks)
            mismatches, ties = mismatches + int(wrong.sum()), ties + int((~wrong).sum())
            if wrong.any() and not first:
                row = wrong.argmax()
                check = next(check for check in checks if check.wrong[row].any())
                at = row, check.wrong[row].argmax()
                frame, values = start + int(differing[row]), (check.expected[at], check.actual[at])
                first = Difference(check.layer, frame, int(at[1]), *map(float, values))
        return Agreement(np.concatenate(labels), mismatches, ties, first)

    def sample(self, network: Network, rng: np.random.Generator, frames: int) -> Array:
        shape = (frames, *network.input_shape)
        if self.lowered.input_type:
            dtype, fraction = parse_type(self.lowered.input_type)
            return (dtype.random(rng, shape) * 2.0**-fraction).astype(np.float32)
        low, high = network.input_range or (-1.0, 1.0)
        return rng.uniform(low, high, shape).astype(np.float32)

    def observe(self, trial: Trial) -> tuple[Array, list[Check]]:
        """Run the source as it is. Gives its scores, and its values beside the model's."""
        values = trial.x.astype(np.float32, copy=False)
        checks: list[Check] = []
        for node in self.lowered.graph.nodes:
            with about(node):
                values = node(values)
            checks += trial.at(node, values)
        return values, [*checks, *trial.at_end(values)]

    def explain(self, trial: Trial) -> Iterator[Check]:
        """Checks that all hold in a frame only if rounding is all that sets the two apart."""
        values = trial.x.astype(np.float32, copy=False)
        for node in self.lowered.graph.nodes:
            values = node(values)
            if found := trial.exact_sums(node):
                tap, (exact, bound) = self.lowered.taps[node], found
                strays = ~(np.abs(values.astype(np.float64) - exact) <= bound)
                yield Check(
                    tap.layer, *(to_hardware(v, tap.order) for v in (values, exact, strays))
                )
                values = exact
            yield from trial.at(node, values)
        yield from trial.at_end(values)

    @cached_property
    def _batch(self) -> int:
        # MultiThreshold holds a byte for each value and threshold at once.
        sizes = [
            prod(node.shape) * (1 + node.constant(1).shape[1] // 16 if wide else 1)
            for node in self.lowered.graph.nodes
            for wide in [node.op == "MultiThreshold"]
        ]
        windows = max(self.lowered.network.sizes) // 4  # mostly held as bytes
        return max(1, _BATCH_VALUES // max(*sizes, windows))


def _wrong_frames(checks: list[Check]) -> Array:
    return np.asarray(np.any([check.wrong.any(axis=1) for check in checks], axis=0))
