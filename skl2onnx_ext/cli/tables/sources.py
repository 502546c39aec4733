"""DATA on the command line: a file, a compressed one, a folder of Parquet parts, a pipe or standard input."""

import bz2
import gzip
import lzma
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ...errors import InputError, short_message

#: In place of a path: standard input or output.
STANDARD_STREAM = Path("-")

_FIRST_LINE_BYTES = 1 << 20
_JSON_LINE = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*".*\}\s*')
_JSON_LIST = re.compile(rb"(\xef\xbb\xbf)?\s*\[\s*(\{|$)")


@dataclass(frozen=True)
class Source:
    #: As messages call it.
    name: str
    #: Where it can be read, as often as needed.
    path: Path
    #: One of csv, parquet, npy, json and jsonl.
    format: str

    def __str__(self) -> str:
        return self.name

    @property
    def size(self) -> int:
        return self.path.stat().st_size


def _only_member(path: Path) -> Any:
    archive = zipfile.ZipFile(path)
    names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX/")]
    if len(names) != 1:
        raise InputError(f"{path} holds {len(names)} files. Unpack it, and give one.")
    return archive.open(names[0])


_DECOMPRESSORS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda path: pa.input_stream(path, compression="zstd"),
    ".zip": _only_member,
}


@contextmanager
def open_source(path: Path) -> Iterator[Source]:
    """A CSV is read several times, so what is compressed or can be read only once is copied to a temporary file."""
    name = "Standard input" if path == STANDARD_STREAM else str(path)
    decompress = _DECOMPRESSORS.get(path.suffix.lower())
    if path != STANDARD_STREAM and (path.is_dir() or (path.is_file() and not decompress)):
        with _naming_failures(name):
            source = Source(name, path, _format_of(path, path.suffix))
        yield source
        return
    with tempfile.TemporaryDirectory(prefix="skl2onnx-ext-") as folder:
        copy = Path(folder, "data")
        with _naming_failures(name), copy.open("wb") as file:
            is_standard = path == STANDARD_STREAM
            with nullcontext(sys.stdin.buffer) if is_standard else (decompress or _open)(path) as stream:
                shutil.copyfileobj(stream, file)
        yield Source(name, copy, _format_of(copy, Path(path.stem).suffix if decompress else path.suffix))


def _open(path: Path) -> Any:
    return path.open("rb")


@contextmanager
def _naming_failures(name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read {name}: {getattr(error, 'strerror', None) or short_message(error)}.") from error


def _format_of(path: Path, suffix: str) -> str:
    """By the first line, since a stream has no name, and Spark calls its JSON Lines .json."""
    if path.is_dir():
        return "parquet"
    with path.open("rb") as file:
        start = file.readline(_FIRST_LINE_BYTES)
    if start.startswith((np.lib.format.MAGIC_PREFIX, b"PAR1")):
        return "parquet" if start.startswith(b"PAR1") else "npy"
    if suffix.lower() in (".jsonl", ".ndjson") or _JSON_LINE.fullmatch(start):
        return "jsonl"
    return "json" if suffix.lower() == ".json" or _JSON_LIST.match(start) else "csv"
