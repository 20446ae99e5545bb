"""Results kept as they arrive, under a hash of all that they depend on, so that a run resumes."""

import json
from typing import Any

from popcheck.model.io.files import OutFolder, read_settings


class ResultCache:
    def __init__(self, folder: OutFolder) -> None:
        self._folder = folder

    def get(self, key: str) -> dict[str, Any] | None:
        if not (path := self._folder.path / f"done/{key}.json").exists():
            return None
        self._folder.claim([f"done/{key}.json"])  # an edited result is no result
        return read_settings(path)

    def put(self, key: str, result: dict[str, Any]) -> None:
        self._folder.write({f"done/{key}.json": json.dumps(result)})
