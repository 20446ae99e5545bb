"""Reading users' files without trusting them, and writing ours without harming theirs."""

import errno
import hashlib
import io
import json
import os
import tomllib
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from itertools import count
from pathlib import Path
from tokenize import TokenError
from typing import Any, ParamSpec, TypeVar

import numpy as np
from filelock import FileLock

from popcheck.model import limits
from popcheck.model.datatypes import Array
from popcheck.model.errors import InputError, about, at_most

P = ParamSpec("P")
T = TypeVar("T")
_LEDGER = ".popcheck-files.json"
_NETWORK = "network.npz"
_COMMAND = ContextVar("command", default="save_network")
_INPUTS: ContextVar[tuple[Path, ...]] = ContextVar("inputs", default=())
_DAMAGE = (
    ValueError,
    EOFError,
    MemoryError,
    RuntimeError,
    SyntaxError,
    TokenError,
    zipfile.BadZipFile,
    zlib.error,
)


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever goes wrong while `path` is read into an `InputError` that names it."""
    with about(path):
        try:
            if path.is_file():
                at_most(path.stat().st_size, limits.FILE_BYTES, "bytes", "split the file")
            yield
        except InputError:
            raise
        except FileNotFoundError:
            raise InputError("no such file or folder; check the path") from None
        except (OSError, *_DAMAGE) as error:
            raise InputError(f"cannot be read as {kind} ({error}); save or copy it again") from None


def read_npz(path: Path) -> dict[str, Array]:
    """Every array in an `.npz`. Pickled ones are refused."""
    with reading(path, "a NumPy .npz"), zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
        at_most(size, limits.FILE_BYTES, "bytes unpacked", "split the file")
        return {
            name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name))
            for name in archive.namelist()
        }


def read_npy(path: Path) -> Array:
    """A view of the file, which is read only as far as it is used."""
    with reading(path, "a NumPy .npy"):
        return np.asarray(np.lib.format.open_memmap(path, "r"))


def npz_bytes(arrays: Mapping[str, Any], compressed: bool = False) -> bytes:
    buffer = io.BytesIO()
    (np.savez_compressed if compressed else np.savez)(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


def read_settings(path: Path, kind: str | None = None) -> dict[str, Any]:
    """A "TOML" file or a "JSON" object. Unless `kind` says which, the name's ending does."""
    is_json = kind == "JSON" if kind else path.suffix.lower() == ".json"
    with reading(path, "JSON" if is_json else "TOML"):
        text = path.read_text(encoding="utf-8-sig")
        settings = json.loads(text, object_pairs_hook=_once) if is_json else tomllib.loads(text)
        if not isinstance(settings, dict):
            raise InputError("must hold one object, {...}")
        return settings


def _once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON would let a key's second value replace its first."""
    if len(found := dict(pairs)) < len(pairs):
        twice = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise InputError(f"{twice!r} is given twice; keep one")
    return found


def command(function: Callable[P, T]) -> Callable[P, T]:
    """Mark a command. While it runs, no `OutFolder` harms a file that its arguments name.

    An RTL folder counts as its `files.f`, so reports may be written into it, but no other design.
    """

    @wraps(function)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> T:
        given = [*args, *(value for name, value in kwargs.items() if name != "out")]
        paths = [Path(each) for each in given if isinstance(each, str | os.PathLike)]
        files = filter(os.path.isfile, [*paths, *(path / "files.f" for path in paths)])
        inputs, name = _INPUTS.set((*_INPUTS.get(), *files)), _COMMAND.set(function.__name__)
        try:
            return function(*args, **kwargs)
        finally:
            _INPUTS.reset(inputs)
            _COMMAND.reset(name)

    return guarded


class OutFolder:
    """A folder in which popcheck replaces only files that it wrote, and that nobody has edited.

    A ledger there holds the hash of each. Files appear whole or not at all. The inputs of the
    running `command` are never replaced or removed, nor is another command's `network.npz`.
    """

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)

    def claim(self, names: Collection[str], to_set_aside: bool = False) -> None:
        """Refuse now, before any long work, if one of `names` could not be replaced, or moved."""
        with self._ledger() as ledger:
            self._refuse_inputs(names)
            self._refuse_foreign(ledger, names)
            if not to_set_aside:
                self._refuse_others_network(ledger, names)

    def clear(self, names: Collection[str]) -> None:
        """Claim `names`, and delete them: an old verdict must not outlive a run that dies."""
        self.remove(names)
        self.claim(names)

    def write(self, files: Mapping[str, bytes | str]) -> None:
        """Write the files in order, or none if one of them is someone else's."""
        data = {name: c.encode() if isinstance(c, str) else c for name, c in files.items()}
        with self._ledger() as ledger:
            changed = [name for name in data if self._hash(name) != _hash(data[name])]
            self._refuse_inputs(data)
            self._refuse_foreign(ledger, changed)
            self._refuse_others_network(ledger, changed)
            for name, content in data.items():
                # Both hashes are ours, so a kill between ledger and file strands nothing.
                ledger[name] = [self._hash(name), _hash(content), *ledger.get(name, ())[2:]]
            if _NETWORK in changed:
                ledger[_NETWORK][2:] = [_COMMAND.get()]
            self._replace(_LEDGER, json.dumps(ledger).encode())
            for name, content in data.items():
                self._replace(name, content)

    def written(self) -> list[str]:
        """Every name that popcheck has written here."""
        with self._ledger() as ledger:
            return list(ledger)

    def remove(self, names: Collection[str]) -> None:
        """Delete those of `names` that are ours."""
        with self._ledger() as ledger:
            ours = self._ours(ledger, names)
            self._refuse_inputs(ours)
            self._refuse_others_network(ledger, ours)
            for name in ours:
                (self.path / name).unlink(missing_ok=True)

    def ours(self, names: Collection[str]) -> list[str]:
        """Those of `names` that stand here as popcheck wrote them."""
        with self._ledger() as ledger:
            return self._ours(ledger, names)

    def set_aside(self, names: Collection[str]) -> Path | None:
        """Move those of `names` that are ours into a new folder, and return it if there are any."""
        with self._ledger() as ledger:
            if not (ours := self._ours(ledger, names)):
                return None
            self._refuse_inputs(ours)
            places = (self.path / f"earlier{number}" for number in count(1))
            aside = OutFolder(next(place for place in places if not os.path.lexists(place)))
            aside._replace(_LEDGER, json.dumps({name: ledger[name] for name in ours}).encode())
            for name in ours:
                (self.path / name).rename(aside.path / name)
            return aside.path

    @contextmanager
    def _ledger(self) -> Iterator[dict[str, Any]]:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            with FileLock(self.path / ".popcheck-lock"):
                ledger = self.path / _LEDGER
                yield read_settings(ledger) if ledger.exists() else {}
        except OSError as error:
            way_out = "make room" if error.errno == errno.ENOSPC else "choose another --out"
            raise InputError(f"{self.path}: cannot write ({error}); {way_out}") from None

    def _ours(self, ledger: Mapping[str, Any], names: Collection[str]) -> list[str]:
        return [
            name for name in names if name in ledger and (self._hash(name) or 0) in ledger[name]
        ]

    def _refuse_inputs(self, names: Collection[str]) -> None:
        for path in (self.path / name for name in names):
            if path.exists() and any(map(path.samefile, _INPUTS.get())):
                raise InputError(
                    f"{path}: is an input of this command and would be lost; choose another --out"
                )

    def _refuse_others_network(self, ledger: Mapping[str, Any], names: Collection[str]) -> None:
        """A network can have taken hours, and several commands give theirs the same name."""
        if _NETWORK in names and (path := self.path / _NETWORK).exists():
            # The ledgers of version 0.1.0 do not name the command.
            makers = ledger[_NETWORK][2:] or (["train"] if "training.json" in ledger else [])
            if makers and makers[0] != _COMMAND.get():
                raise InputError(
                    f"{path}: holds a network from `{makers[0]}`, which would be lost; "
                    "move it, or write somewhere else"
                )

    def _refuse_foreign(self, ledger: Mapping[str, Any], names: Collection[str]) -> None:
        for name in names:
            if self._hash(name) not in (None, *ledger.get(name, ())):
                cause = "was edited" if name in ledger else "was not written by popcheck"
                raise InputError(f"{self.path / name}: {cause}; move it, or choose another --out")

    def _hash(self, name: str) -> str | None:
        path = self.path / name
        if path.is_symlink() and not path.exists():
            return "a link to nothing"  # which is someone's all the same
        return _hash(path.read_bytes()) if path.exists() else None

    def _replace(self, name: str, content: bytes) -> None:
        target, part = self.path / name, self.path / ".popcheck-part"
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            part.write_bytes(content)
            part.replace(target)
        finally:
            part.unlink(missing_ok=True)


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
