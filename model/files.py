"""Reading users' files without trusting them, and writing ours without harming theirs."""

import errno
import hashlib
import io
import json
import tomllib
import zipfile
import zlib
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from filelock import FileLock

from popcheck.model import limits
from popcheck.model.datatypes import Array
from popcheck.model.errors import InputError, about, at_most

_LEDGER = ".popcheck-files.json"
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


class OutFolder:
    """A folder in which popcheck replaces only files that it wrote, and that nobody has edited.

    A ledger there holds the hash of each. Files appear whole or not at all.
    """

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)

    def claim(self, names: Collection[str]) -> None:
        """Refuse now, before any long work, if one of `names` is someone else's."""
        with self._ledger() as ledger:
            self._refuse_foreign(ledger, names)

    def clear(self, names: Collection[str]) -> None:
        """Claim `names`, and delete them: an old verdict must not outlive a run that dies."""
        self.remove(names)
        self.claim(names)

    def write(self, files: Mapping[str, bytes | str]) -> None:
        """Write the files in order, or none if one of them is someone else's."""
        data = {name: c.encode() if isinstance(c, str) else c for name, c in files.items()}
        with self._ledger() as ledger:
            self._refuse_foreign(ledger, [n for n in data if self._hash(n) != _hash(data[n])])
            for name, content in data.items():
                # Both hashes are ours, so a kill between ledger and file strands nothing.
                ledger[name] = [self._hash(name), _hash(content)]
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
            for name in names:
                if self._hash(name) in ledger.get(name, ()):
                    (self.path / name).unlink(missing_ok=True)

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

    def _refuse_foreign(self, ledger: Mapping[str, Any], names: Collection[str]) -> None:
        for name in names:
            if self._hash(name) not in (None, *ledger.get(name, ())):
                cause = "was edited" if name in ledger else "was not written by popcheck"
                raise InputError(f"{self.path / name}: {cause}; move it, or choose another --out")

    def _hash(self, name: str) -> str | None:
        path = self.path / name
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
