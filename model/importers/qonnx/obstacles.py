"""All that stands between a graph and its import, so that one refusal can name it all."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from popcheck.model.errors import InputError

Obstacle = tuple[str, str]  # a node, or nothing for the whole graph, and the cause with its way out


class EarlierNodeError(InputError):
    """Met at one node, but caused by another."""

    def __init__(self, node: object, cause: str) -> None:
        super().__init__(cause)
        self.node = str(node)


@contextmanager
def noting(obstacles: list[Obstacle], node: object = "") -> Iterator[None]:
    """An `InputError` ends the block, and is added to `obstacles`."""
    try:
        yield
    except InputError as error:
        obstacles.append(
            (error.node if isinstance(error, EarlierNodeError) else str(node), str(error))
        )


def refuse(obstacles: Iterable[Obstacle]) -> None:
    """Raise them, if there are any, with a line for each cause."""
    nodes: dict[str, list[str]] = {}
    for node, cause in dict.fromkeys(obstacles):
        nodes.setdefault(cause, []).append(node)
    lines = [f"{', '.join(each)}: {cause}" if any(each) else cause for cause, each in nodes.items()]
    if len(lines) > 1:
        raise InputError("\n  - ".join([f"has {len(lines)} obstacles:", *lines]))
    if lines:
        raise InputError(lines[0])
