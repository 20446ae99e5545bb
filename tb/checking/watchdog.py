"""Notice that nothing moves any more, and work out what is to blame."""

from collections.abc import Sequence

from popcheck.rtl.generate.design import Instance
from popcheck.tb.checking.failure import Failure
from popcheck.tb.checking.scoreboard import LinkBoard, Scoreboard
from popcheck.tb.sim.env import Env


class Watchdog:
    def __init__(self, env: Env, scoreboard: Scoreboard) -> None:
        self._scoreboard, self._patience, self._beats = scoreboard, 2 * env.latency + 256, 0
        self._boards = {board.link.name: board for board in scoreboard.links}
        self._instances = env.instances or _in_a_row(env)
        self._drivers = {link: each for each in self._instances for link in each.outputs}
        self.idle = 0  # cycles since a port moved a beat
        self.quiet = 0  # those of them in which no port was stalled

    def see(self, cycles: int, unstalled: int) -> None:
        """Call after each block."""
        beats = sum(board.done for board in self._scoreboard.links if board.link.port)
        if beats != self._beats:
            self._beats, self.idle, self.quiet = beats, 0, 0
        else:
            self.idle, self.quiet = self.idle + cycles, self.quiet + unstalled

    @property
    def expired(self) -> bool:
        return self.quiet > self._patience

    def diagnose(self, cycle: int) -> Failure:
        """Blame the last instance that takes no input although it could.

        Failing that it is a branch that is too shallow, or the first link that gives too little.
        """
        blocked = [each for each in self._instances if self._waiting(each.inputs)]
        for each in reversed(blocked):
            starved = [name for name in each.inputs if self._starves(name)]
            if not starved and not self._waiting(each.outputs):
                board = self._waiting(each.inputs)[0]
                stuck = f"link {board.link.name} -> {each.name} stuck with valid high"
                return board.placed(
                    Failure("hang", each.name, expected="ready", actual=stuck), cycle
                )
        for join in (each for each in blocked if any(map(self._starves, each.inputs))):
            for board in self._waiting(join.inputs):
                if path := self._back_to_a_fork(board.link.name):
                    return board.placed(self._too_shallow(path, join), cycle)
        board = next(board for board in self._boards.values() if board.due)
        stuck = f"link from {board.link.name} idle, {board.due} beats short"
        return board.placed(Failure("missing_beat", expected="a beat", actual=stuck), cycle)

    def _waiting(self, links: Sequence[str]) -> list[LinkBoard]:
        return [self._boards[name] for name in links if self._boards[name].waiting]

    def _starves(self, link: str) -> bool:
        return bool(self._boards[link].due) and not self._boards[link].waiting

    def _back_to_a_fork(self, link: str) -> list[str]:
        """Full links, from this one back to a fork whose other branch is waiting for its data."""
        if not (driver := self._drivers.get(link)):
            return []
        if any(map(self._starves, driver.outputs)):
            return [link]
        paths = (self._back_to_a_fork(board.link.name) for board in self._waiting(driver.inputs))
        return next(([link, *path] for path in paths if path), [])

    def _too_shallow(self, path: list[str], join: Instance) -> Failure:
        buffers = (link for link in path if self._drivers[link].role == "buffer")
        link, fork = next(buffers, path[0]), self._drivers[path[-1]].name
        stuck = (
            f"link {link} too shallow: it blocks {fork} while {join.name} waits for another branch"
        )
        return Failure("hang", link, expected="room for more beats", actual=stuck)


def _in_a_row(env: Env) -> list[Instance]:
    """Whatever lies between each link and the next, named for the link that it drives."""
    names = [link.name for link in env.links[len(env.inputs) :]]
    inputs = [tuple(link.name for link in env.inputs), *((name,) for name in names)]
    return [Instance(n, "layer", n, read, (n,), 1) for n, read in zip(names, inputs, strict=False)]
