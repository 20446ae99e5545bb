"""The command line. Each command imports what it needs when it runs, so that `--help` is quick."""

import signal
import sys
from collections.abc import Sequence
from contextlib import suppress

from popcheck.model.errors import InputError
from popcheck.scripts.cli import commands
from popcheck.scripts.cli.parser import parser


def run(arguments: Sequence[str] | None = None) -> int:
    options = vars(parser().parse_args(arguments))
    try:
        return 0 if getattr(commands, options.pop("command"))(**options) else 1
    except (InputError, OSError) as error:
        problem = str(error)
    except MemoryError:
        problem = "out of memory; use fewer frames (--limit) or a smaller model"
    except ModuleNotFoundError as error:
        extra = commands.EXTRAS.get((error.name or "").partition(".")[0])
        if not extra:
            raise
        problem = (
            f"this needs {error.name}; from popcheck's checkout, run: pip install '.[{extra}]'"
        )
    print(f"popcheck: {problem}", file=sys.stderr)
    return 2


def main() -> int:
    # Unwind on a polite kill or a closed terminal too, so that simulators and temporary folders go
    # with us. Under nohup, a hangup is ignored from the start and stays so.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    try:
        return run()
    except KeyboardInterrupt:
        with suppress(OSError):  # after a hangup there is no terminal to write to
            print("popcheck: interrupted", file=sys.stderr)
        return 130
