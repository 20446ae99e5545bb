"""Small random QONNX graphs, each with inputs. The same seed gives the same graph."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx

from popcheck.model.datatypes import Array
from popcheck.model.importers.qonnx import import_qonnx
from popcheck.model.sources import Model
from popcheck.tb.random_graphs.branches import RandomBranches


def random_graph(seed: int) -> tuple[onnx.ModelProto, Array]:
    """A graph that popcheck supports, and inputs for it. That of each odd seed has branches."""
    rng, branched = np.random.default_rng(seed), seed % 2 == 1
    while True:
        chain = RandomBranches(rng, branched)
        model = _draw(chain)
        if np.any(chain.values != chain.values[0]):  # a constant output would hide most faults
            return model, chain.x


def import_graph(
    graph: onnx.ModelProto, x: Array | None = None, input_type: str | None = None
) -> Model:
    """Import a graph by way of a file, as a user would."""
    with TemporaryDirectory() as folder:
        onnx.save(graph, path := Path(folder) / "graph.onnx")
        return import_qonnx(path, x, input_type)


def _draw(chain: RandomBranches) -> onnx.ModelProto:
    chain.begin()
    chain.maybe_branch(0.4)
    if chain.values.ndim == 2 and chain.chance(0.15):
        chain.dense_to_map()
    if chain.values.ndim > 2:
        for _ in range(chain.pick([1, 1, 2])):
            chain.convolve()
            chain.activate()
            chain.maybe_resample(0.4)
            chain.maybe_branch(0.5)
        if chain.chance(0.15):
            chain.maybe_branch(0 if chain.joins else 1)
            chain.convolve()
            return chain.end()
        chain.flatten()
    for _ in range(chain.pick([0, 1, 1, 2])):
        if chain.chance(0.1):  # the next product takes these sums
            chain.dense(one_scale=True)
        chain.dense()
        chain.activate()
        chain.maybe_branch(0.5)
    chain.maybe_branch(0 if chain.joins else 1)
    chain.dense()
    return chain.end()
