"""The envs of a design: its top level, and each instance on its own."""

from collections.abc import Mapping
from dataclasses import replace
from math import lcm

from popcheck.model.layers.pool import Pool
from popcheck.model.nodes import Node
from popcheck.rtl.generate.design import Design, Instance, Link
from popcheck.rtl.generate.streams import Stream, ceil_div
from popcheck.rtl.units.base import input_ports
from popcheck.tb.kinds.base import kind_of
from popcheck.tb.sim.env import Env, LinkProbe, PeProbe, Shuffle, Weights

_UNIT_LATENCY = 18  # no handwritten module has more registers in a row


def _watched(link: Link, port: str = "") -> LinkProbe:
    bits = link.stream.port_bits if port else link.stream.bits
    return LinkProbe(link.name, link.tensor, link.stream, bits, port)


def _probes(design: Design, node: Node, path: str) -> list[PeProbe]:
    fold = design.options.folds.get(node.index)
    return kind_of(node.layer, fold).probes(node, f"{path}{node.name}.core.")


def top_env(
    design: Design, weights: Mapping[str, Weights], zero_padding: bool, probed: bool = True
) -> Env:
    """Unless `probed`, only its pins are read, so it may be a netlist."""
    first, *inner, last = design.links
    output = replace(_watched(last, "m_axis"), zero_padding=zero_padding)
    probes = [probe for node in design.network.nodes for probe in _probes(design, node, "")]
    env = Env(
        design.options.top,
        design.network.nodes,
        (_watched(first, "s_axis"), *map(_watched, inner), output),
        design.cycles,
        sum(each.cycles + _UNIT_LATENCY for each in design.instances)
        + len(weights) * design.cycles,
        tuple(probes),
        tuple(weights.values()),
        tlast=True,
        name=design.options.top,
        instances=design.instances,
    )
    if probed:
        return env
    # No layer has an env of its own, so the first one's weights change here.
    node, shuffle = design.network.nodes[0], None
    if node.name in weights and len(design.network.readers[node.inputs[0]]) == 1:
        shuffle = Shuffle.of(weights[node.name], probes[0].layer, probes[0].fold)
    links = env.links[0], replace(output, name="m_axis")
    return replace(env, links=links, probes=(), instances=(), shuffle=shuffle)


def _one_row(stream: Stream, size: int) -> Stream:
    """A stream without padding may have vectors that are not the reader's."""
    return replace(stream, size=size, length=size if size % stream.length else stream.length)


def instance_env(
    design: Design, top: Env, instance: Instance, link_out: str, weights: Mapping[str, Weights]
) -> Env:
    """A slice of the top level, up to one of the instance's outputs. A frame is one row."""
    watched = {link.name: link for link in top.links}
    inputs, output = [watched[name] for name in instance.inputs], watched[link_out]
    ports, stream = input_ports(len(inputs)), output.stream
    if node := design.network.named.get(instance.name):
        cycles = max(instance.cycles // node.repeats, instance.weight_cycles)
        node = replace(node, inputs=tuple(ports), repeats=1)
    else:  # it changes no value, like a pool of one tap
        length = lcm(inputs[0].stream.length, stream.length)
        cycles = ceil_div(instance.cycles * length, stream.size)
        node = Node(-1, Pool(1, length, stream.dtype), tuple(ports))
    links = [
        LinkProbe(port, port, _one_row(link.stream, length), link.bits, port)
        for port, link, (length, _) in zip(ports, inputs, node.layer.operands, strict=True)
    ]
    stream = replace(stream, size=node.size)
    links.append(replace(output, tensor=node.name, stream=stream, port="m_axis"))
    probes, feeds, shuffle = _probes(design, node, "top."), [], None
    if port := weights.get(instance.name):
        feeds, shuffle = [port], Shuffle.of(port, probes[0].layer, probes[0].fold)
    return Env(
        f"popcheck_tb_{link_out}",
        (node,),
        tuple(links),
        cycles,
        (2 + len(feeds)) * cycles + _UNIT_LATENCY,
        tuple(probes),
        tuple(feeds),
        shuffle=shuffle,
        instances=(replace(instance, inputs=tuple(ports), outputs=(link_out,)),),
        block_bytes=2**21,  # a design may have hundreds of slices
    )
