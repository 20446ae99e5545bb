"""A run that checks nothing, and only records the beats on each link."""

from collections.abc import Callable

from popcheck.tb.sim.env import Env
from popcheck.tb.sim.harness import block_cycles
from popcheck.tb.sim.player import Player
from popcheck.tb.sim.runs import Outcome
from popcheck.tb.sim.samplers import Stimulus
from popcheck.tb.sim.trace import LinkTrace
from popcheck.tb.stimulus.drivers import Driver, Run

_MOST_WORDS = 2**22  # kept for a link


async def record(run: Run, env: Env, player: Player, progress: Callable[[int], None]) -> Outcome:
    """Send all the frames at full rate, and listen until nothing moves, or far too much has."""
    driver, first = Driver(run, env, 0), env.inputs[0]
    driver.send([[first.stream.pack(tensors[first.tensor]) for tensors in driver.more(2**62)]])
    links: list[list[LinkTrace]] = [[] for _ in env.links]
    cycles = idle = given = 0
    length, most = env.reset_cycles + 3, len(run.frames) * (env.nodes[-1].size + first.stream.size)
    while idle <= env.latency and given <= 2 * most and cycles < run.most_cycles:
        block = Stimulus(cycles, *driver.block(length), reset=not cycles, timed=True)
        trace, _ = await player.play(block)
        driver.used(trace.sent)
        if block.reset and await player.write_registers(driver.seed):
            break
        for blocks, each in zip(links, trace.links, strict=True):
            taken = each.taken & (sum(kept.data.size for kept in blocks) < _MOST_WORDS)
            blocks.append(LinkTrace(each.cycle[taken], each.flags[taken], each.data[taken]))
        moved = [int(each.taken.sum()) for each in (trace.links[0], trace.links[-1])]
        cycles, idle, given = cycles + length, 0 if any(moved) else idle + length, given + moved[1]
        length = min(max(cycles, 64), block_cycles(env))
        progress(cycles)
    return Outcome(
        cycles=cycles, excused=True, recorded=[LinkTrace.joined(each) for each in links if each]
    )
