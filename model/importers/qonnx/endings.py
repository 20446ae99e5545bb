"""What follows a graph's scores, as host steps."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from popcheck.model.host import Step
from popcheck.model.importers.qonnx.nodes import FLOATS, PICKS, OnnxGraph, OnnxNode
from popcheck.model.importers.qonnx.operators import single
from popcheck.model.network import LabelRule, Network

_FUNCTIONS = {"Sigmoid": "sigmoid", "Softmax": "softmax", "LogSoftmax": "log_softmax"}


def with_ending(network: Network, graph: OnnxGraph) -> Network:
    """`network`, with the graph's own output and label."""
    network = replace(network, ending=_steps(graph.to_output))
    if not graph.to_label:
        return network
    *ranking, pick = _steps(graph.to_label)
    rule: LabelRule = "last_argmax" if pick.op == "last_top" else "argmax"
    return replace(network, ranking=tuple(ranking), label_rule=rule)


def _steps(nodes: Sequence[OnnxNode]) -> tuple[Step, ...]:
    steps: list[Step] = []
    for node in nodes:
        if node.op in _FUNCTIONS:
            steps.append(Step(_FUNCTIONS[node.op]))
        elif node.op == "Cast":
            steps.append(Step(FLOATS[node.attribute("to")]))
        elif node.op in PICKS:
            least = node.op == "ArgMin" or not node.attribute("largest", 1)
            turn = [Step("mul", single(-1))] if least else []
            count = np.prod(node.shape, dtype=int)
            if node.gives_classes:  # and nothing after that changes a value
                last = node.attribute("select_last_index")
                return (*steps, *turn, Step("last_top" if last else "top", count))
            steps += [*turn, Step("top_values", count), *turn]
    return tuple(steps)
