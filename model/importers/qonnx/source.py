"""Compare a network with the graph that it came from, as qonnx's executor runs it.

The two must agree exactly at every quantizer, in the scores, in the output and in the label. A
frame in which they do not is run again with each float sum replaced by the exact one, after a check
that the two are within the float sum's rounding bound. If that run agrees everywhere, rounding was
the whole difference. The exact sums and the label come from the graph alone, so a wrong threshold,
weight or label rule cannot pass as rounding.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Literal

import numpy as np

from popcheck.model.datatypes import Array, Ints
from popcheck.model.errors import about
from popcheck.model.host import run_steps
from popcheck.model.importers.qonnx.exact import FloatProduct, exact_pool, exact_sum
from popcheck.model.importers.qonnx.inputs import parse_type
from popcheck.model.importers.qonnx.layout import to_hardware
from popcheck.model.importers.qonnx.lowering import Lowered
from popcheck.model.importers.qonnx.nodes import OnnxGraph, OnnxNode
from popcheck.model.network import Network, arrange
from popcheck.model.sources import Agreement, Difference, Rounded

_BATCH_VALUES = 2**21  # in a batch's widest tensor: enough to pay for the executor's set-up

Kind = Literal["hidden", "scores", "output", "label"]


@dataclass(frozen=True, eq=False)
class Check:
    """Values of the source's beside the model's, each frames x positions."""

    layer: str
    expected: Array
    actual: Array
    wrong: Array
    kind: Kind = "hidden"

    @classmethod
    def equal(cls, layer: str, expected: Array, actual: Array, kind: Kind = "hidden") -> "Check":
        if expected.shape != actual.shape:
            actual = np.full(expected.shape, np.nan)
        return cls(layer, expected, actual, expected != actual, kind)

    def difference(self, row: int, frame: int, position: int | None = None) -> Difference:
        """At `position` in that row, or at the first that is wrong."""
        at = row, int(self.wrong[row].argmax() if position is None else position)
        return Difference(
            self.layer, frame, at[1], float(self.expected[at]), float(self.actual[at])
        )


def through(nodes: Sequence[OnnxNode], values: Array) -> Array:
    """What `nodes` make of `values`, as flat frames."""
    for node in nodes:
        with about(node):
            values = node(values)
    return values.reshape(len(values), -1)


def labels_of(graph: OnnxGraph, scores: Array) -> Ints:
    """The graph's own label. If it picks none, the first greatest score, or the only one's sign."""
    values = through(graph.to_label, scores)
    if graph.to_label:
        return values[:, 0].astype(np.int64)
    return values.argmax(axis=1) if values.shape[1] > 1 else (values[:, 0] > 0).astype(np.int64)


class ModelRun:
    """The values that a network gives for a batch, to hold a source's against."""

    def __init__(self, lowered: Lowered, network: Network, x: Array) -> None:
        self.lowered, self.network, self.x = lowered, network, x
        self.activations = network.activations(network.encode(x))

    def at(self, node: OnnxNode, values: Array) -> Iterator[Check]:
        """Check the output of a quantizer. Other nodes have no counterpart in the network."""
        if (tap := self.lowered.taps.get(node)) and node.quantizes:
            ours = self.activations[tap.tensor]
            if ours.shape[1] == tap.order.max() + 1:
                ours = run_steps(tap.steps, ours)
            yield Check.equal(tap.layer, to_hardware(values, tap.order), ours)

    def at_end(self, values: Array, labels: Ints | None = None) -> Iterator[Check]:
        """Check the source's scores, and what the graph makes of them unless `labels` are given."""
        graph, network = self.lowered.graph, self.network
        scores, ours = network.decode(self.activations[network.out_name])
        last = network.out_name
        if network.label_rule != "value":  # an argmax in hardware leaves only the label
            yield Check.equal(last, through((), values), scores, "scores")
            if graph.to_output or network.ending:
                output = through(graph.to_output, values)
                yield Check.equal(last, output, network.output(scores), "output")
        labels = labels_of(graph, values) if labels is None else labels
        yield Check.equal(last, labels[:, None], ours[:, None], "label")


class QonnxSource:
    name = "qonnx"

    def __init__(self, lowered: Lowered) -> None:
        self.lowered = lowered

    def compare(self, network: Network, x: Array) -> Agreement:
        x = arrange(x, self.lowered.network.input_shape)
        labels: list[Ints] = [np.zeros(0, np.int64)]
        rounded: list[Rounded] = []
        outputs: list[Array] = []
        mismatches, first, low, high = 0, None, np.inf, -np.inf
        for start in range(0, len(x), self._batch):
            batch = x[start : start + self._batch]
            theirs, seen = self.observe(ModelRun(self.lowered, network, batch))
            outputs.append(through(self.lowered.graph.to_output, theirs))
            labels.append(_of_kind(seen, "label").expected[:, 0])
            scores = _of_kind(seen, "scores").actual
            low, high = min(low, float(scores.min())), max(high, float(scores.max()))
            differing = np.flatnonzero(_wrong_frames(seen))
            if not differing.size:
                continue
            checks = self.explain(ModelRun(self.lowered, network, batch[differing]))
            wrong = _wrong_frames(checks)
            mismatches += int(wrong.sum())
            rounded += _rounded(seen, differing[~wrong], start)
            if wrong.any() and not first:
                row = int(wrong.argmax())
                check = next(check for check in checks if check.wrong[row].any())
                first = check.difference(row, start + int(differing[row]))
        return Agreement(
            np.concatenate(labels),
            mismatches,
            sum(bool(each.hidden or each.label) for each in rounded),
            first,
            rounded,
            outputs=prod(self.lowered.graph.nodes[-1].shape),
            span=max(high - low, 0),
            classes=self.lowered.graph.classifies,
            output=np.concatenate(outputs) if outputs else None,
        )

    def sample(self, network: Network, rng: np.random.Generator, frames: int) -> Array:
        shape = (frames, *network.input_shape)
        if self.lowered.input_type:
            code = parse_type(self.lowered.input_type)
            return run_steps(code.decode, code.dtype.random(rng, shape))
        low, high = network.input_range or (-1.0, 1.0)
        return rng.uniform(low, high, shape).astype(np.float32)

    def observe(self, model: ModelRun) -> tuple[Array, list[Check]]:
        """Run the source as it is. Gives its scores, and its values beside the model's."""
        checks: list[Check] = []

        def step(node: OnnxNode, data: list[Array]) -> Array:
            with about(node):
                values = node(*data)
            checks.extend(model.at(node, values))
            return values

        scores = self.lowered.graph.walk(model.x.astype(np.float32, copy=False), step)
        return scores, [*checks, *model.at_end(scores)]

    def explain(self, model: ModelRun) -> list[Check]:
        """Checks that all hold in a frame only if rounding is all that sets the two apart."""
        checks: list[Check] = []

        def step(node: OnnxNode, data: list[Array]) -> Array:
            values = node(*data)
            if found := self.unrounded(node, data):
                tap, (exact, bound) = self.lowered.taps[node], found
                strays = ~(np.abs(values.astype(np.float64) - exact) <= bound)
                theirs, ours, wrong = (to_hardware(v, tap.order) for v in (values, exact, strays))
                checks.append(Check(tap.layer, theirs, ours, wrong))
                values = exact
            checks.extend(model.at(node, values))
            return values

        scores = self.lowered.graph.walk(model.x.astype(np.float32, copy=False), step)
        return [*checks, *model.at_end(scores)]

    def unrounded(self, node: OnnxNode, data: list[Array]) -> tuple[Array, Array] | None:
        """For a product or any other sum: the exact result, and the bound on float32's error."""
        tap = self.lowered.taps.get(node)
        if tap and tap.units:
            return FloatProduct.of(node).exact(data[0], tap.units)
        if not tap or not tap.terms:
            return None
        return (
            exact_sum(node, data, tap.terms)
            if node.joins
            else exact_pool(node, data[0], tap.terms[0])
        )

    @cached_property
    def _batch(self) -> int:
        # MultiThreshold holds a byte for each value and threshold at once.
        sizes = [
            prod(node.shape) * (1 + node.constant(1).shape[1] // 16 if wide else 1)
            for node in self.lowered.graph.nodes
            for wide in [node.op == "MultiThreshold"]
        ]
        windows = max(self.lowered.network.sizes.values()) // 4  # mostly held as bytes
        return max(1, _BATCH_VALUES // max(*sizes, windows))


def _of_kind(checks: list[Check], kind: Kind) -> Check:
    """The check of that kind. With an argmax in hardware the label stands for the scores."""
    return next(check for check in checks if check.kind in (kind, "label"))


def _rounded(checks: list[Check], rows: Ints, start: int) -> Iterator[Rounded]:
    """What rounding has changed in each of `rows`."""
    scores, label = _of_kind(checks, "scores"), _of_kind(checks, "label")
    greatest = np.abs(scores.expected.astype(np.float64) - scores.actual).argmax(axis=1)
    hidden = [(check.layer, _wrong_frames([check])) for check in checks if check.kind == "hidden"]
    for row in rows.tolist():
        yield Rounded(
            scores.difference(row, start + row, greatest[row]),
            next((layer for layer, changed in hidden if changed[row]), None),
            label.difference(row, start + row) if label.wrong[row, 0] else None,
        )


def _wrong_frames(checks: list[Check]) -> Array:
    return np.asarray(np.any([check.wrong.any(axis=1) for check in checks], axis=0))
