"""`ModelFile`: a saved model that is not trusted. It is one file, a zip or a folder."""

import io
import zipfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ..errors import InputError

#: Of a file, or of all entries of a zip once unpacked.
MAX_MODEL_BYTES = 2**30
_HEAD_BYTES = 4096


@dataclass(frozen=True, eq=False)
class ModelFile:
    path: Path

    @cached_property
    def head(self) -> bytes:
        """Its first bytes. A folder has none."""
        if self.path.is_dir():
            return b""
        with self.path.open("rb") as file:
            return file.read(_HEAD_BYTES)

    @cached_property
    def names(self) -> frozenset[str]:
        """The entries of a zip, or those at the top of a folder. Any other file has none."""
        if self.path.is_dir():
            return frozenset(each.name for each in self.path.iterdir())
        return frozenset(self._zip.namelist() if self.head.startswith(b"PK\x03\x04") else ())

    def has(self, name: str) -> bool:
        """Whether it has this entry, at any depth. A folder has none that lies outside it."""
        if not self.path.is_dir():
            return name in self.names
        return (path := self.path / name).is_file() and path.resolve().is_relative_to(self.path.resolve())

    def read(self, name: str | None = None) -> bytes:
        """The whole file, or one entry."""
        if name is not None and not self.has(name):
            raise ValueError(f"it has no entry {name!r}")
        if name is not None and not self.path.is_dir():
            with self._zip.open(entry := self._zip.getinfo(name)) as file:
                return file.read(entry.file_size)  # without a size, it would unpack past the declared one
        path = self.path if name is None else self.path / name
        self._require_size(path.stat().st_size)
        return path.read_bytes()

    @cached_property
    def _zip(self) -> zipfile.ZipFile:
        try:
            archive = zipfile.ZipFile(io.BytesIO(self.read()))
        except zipfile.BadZipFile as error:
            raise InputError(f"{self.path} is a truncated or damaged zip ({error}). Save or copy it again.") from error
        self._require_size(sum(each.file_size for each in archive.infolist()))
        if any(each.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for each in archive.infolist()):
            raise InputError(f"{self.path} is compressed by a method without a bound on its size. Use a plain zip.")
        return archive

    def _require_size(self, n_bytes: int) -> None:
        if n_bytes > MAX_MODEL_BYTES:
            raise InputError(
                f"{self.path} unpacks to {n_bytes / 2**30:.1f} GB, and the limit for a model's file is "
                f"{MAX_MODEL_BYTES // 2**30} GB. If it is intact, load it with its library and give the model."
            )
