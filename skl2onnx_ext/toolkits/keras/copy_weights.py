"""A script that copies the plain arrays of an HDF5 file to a new one: `copy_weights.py SOURCE TARGET MAX_BYTES`.

It runs in a process of its own, because a damaged file can crash or hang the HDF5 library.
"""

import sys
from importlib import import_module
from typing import Any


def copy_weights(source: Any, target: Any, max_bytes: int) -> None:
    h5py, seen, waiting = import_module("h5py"), set(), [(source, target)]
    for group, copy in waiting:
        if group.id in seen:
            raise ValueError("a group holds itself")
        seen.add(group.id)
        for name in group:
            if not isinstance(group.get(name, getlink=True), h5py.HardLink):
                raise ValueError(f"{name!r} is a link to another place")
            if isinstance(item := group[name], h5py.Group):
                waiting.append((item, copy.create_group(name)))
            elif item.external or item.is_virtual or item.chunks or item.dtype.kind not in "biufV":
                raise ValueError(f"{name!r} is not a plain array inside the file")
            elif (max_bytes := max_bytes - item.nbytes) < 0:
                raise ValueError("the arrays are larger than the file")
            else:
                copy.create_dataset(name, data=item[()])


if __name__ == "__main__":
    File = import_module("h5py").File
    try:
        with File(sys.argv[1], "r") as given, File(sys.argv[2], "w") as new:
            copy_weights(given, new, int(sys.argv[3]))
    except Exception as error:  # h5py raises several classes for a damaged file
        print(error)
        sys.exit(1)
