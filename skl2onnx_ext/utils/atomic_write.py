"""Writing a file so that it appears whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from ..errors import InputError


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """A file that replaces `path` if the block succeeds. An existing one keeps its mode, and a link stays one."""
    target = Path(os.path.realpath(path))
    partial = target.with_name(f".{target.name}.{os.urandom(4).hex()}")
    try:
        if target.exists() and not target.is_file():
            raise InputError(f"Cannot write {path}: it is not a regular file.")
        with partial.open("xb") as file:
            if target.exists():
                partial.chmod(target.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        if _is_orphan():
            raise InputError(f"{path} was not written, because the command was killed.")
        partial.replace(target)
    except BrokenPipeError:  # of another output that the block writes
        raise
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        if os.path.lexists(partial):
            partial.unlink()


def _is_orphan() -> bool:
    """Whether this is a child process whose parent has ended."""
    from multiprocessing import parent_process  # slow to import, and serving writes nothing

    return (parent := parent_process()) is not None and not parent.is_alive()
