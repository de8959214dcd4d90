"""A dataset behind a URL: its tables are mirrored whole, and its shards are fetched as they are needed."""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import requests
from filelock import FileLock
from platformdirs import user_cache_path
from tenacity import retry, retry_if_not_exception_type, stop_after_attempt, wait_exponential

from drivegen.datamodules.errors import reading
from drivegen.datamodules.folders import whole_file
from drivegen.datamodules.manifest import MANIFEST

KEPT_SHARDS = 512
TIMEOUT_S = 60
REMEDY = "Check the URL and the connection."


class Remote:
    """The mirror is named after the manifest, so a dataset that is replaced on the server is fetched anew."""

    def __init__(self, url: str) -> None:
        self.url = url.rstrip("/")
        with reading(self.url, "a dataset", REMEDY):
            manifest = _download(f"{self.url}/{MANIFEST}")
        self.folder = user_cache_path("drivegen") / "datasets" / hashlib.sha256(manifest).hexdigest()[:16]
        with FileLock(self.folder / ".locks" / MANIFEST), whole_file(self.folder / MANIFEST) as partial:
            partial.write_bytes(manifest)

    def mirror(self, names: Iterable[str]) -> None:
        for name in names:
            self.open(name).close()

    def open(self, name: str) -> BinaryIO:
        """Workers and ranks share the mirror. A file that is open may be evicted without harm."""
        path = self.folder / name
        with FileLock(self.folder / ".locks" / name):
            try:
                file = path.open("rb")
            except FileNotFoundError:
                with reading(f"{self.url}/{name}", "a file of the dataset", REMEDY), whole_file(path) as partial:
                    _download(f"{self.url}/{name}", partial)
                file = path.open("rb")
                _evict(path.parent)
        os.utime(file.fileno())
        return file


@retry(
    retry=retry_if_not_exception_type(FileNotFoundError),
    stop=stop_after_attempt(4),
    wait=wait_exponential(0.25),
    reraise=True,
)
def _download(url: str, path: Path | None = None) -> bytes:
    """Into `path`, or else into memory."""
    with requests.get(url, stream=True, timeout=TIMEOUT_S) as response:
        if response.status_code == requests.codes.not_found:
            raise FileNotFoundError("the server has no such file")
        response.raise_for_status()
        if path is None:
            return response.content
        with path.open("wb") as file:
            file.writelines(response.iter_content(1 << 20))
        return b""


def _evict(folder: Path) -> None:
    # Another worker may be evicting too.
    with suppress(FileNotFoundError):
        for path in sorted(folder.glob("[!.]*.tar"), key=lambda path: path.stat().st_mtime)[:-KEPT_SHARDS]:
            path.unlink()
