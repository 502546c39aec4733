"""Compiles the library into a wheel. The full, the slim and the accelerator's own distribution all use this hook.

It calls the compiler itself, so that an install needs no CMake, which some platforms could not get.
"""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from packaging.tags import platform_tags

FOLDER = Path(__file__).resolve().parent
PACKAGE = "skl2onnx_ext_accelerator"
#: A library that is already built, and the platform tag of the wheel if that is not this machine's.
PREBUILT, PLATFORM = "SKL2ONNX_EXT_LIBRARY", "SKL2ONNX_EXT_PLATFORM"
#: In the wheel's metadata, where `skl2onnx-ext inspect` finds it.
FAILURE_NOTE = "accelerator_failure.txt"

_COMPILERS = ("c++", "g++", "clang++")
_FLAGS = ("-std=c++17", "-O3", "-DNDEBUG", "-fvisibility=hidden", "-Wall", "-Wextra")
_MAX_JOBS = 8


class BuildError(Exception):
    pass


class LibraryHook(BuildHookInterface):
    """Without the setting `required`, a library that cannot be built leaves only a note in the wheel."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._work = Path(tempfile.mkdtemp())
        try:
            library = os.environ.get(PREBUILT) or compile_library(_compiler(), sys.platform, self._work)
        except BuildError as error:
            if self.config.get("required"):
                shutil.rmtree(self._work)
                raise
            self.app.display_warning(f"The accelerator library is left out, so predictions will be slower: {error}")
            (self._work / FAILURE_NOTE).write_text(str(error), encoding="utf-8")
            build_data["extra_metadata"][str(self._work / FAILURE_NOTE)] = FAILURE_NOTE
            return
        files = {str(FOLDER / PACKAGE / name): f"{PACKAGE}/{name}" for name in ("__init__.py", "py.typed")}
        build_data["force_include"].update(files | {str(library): f"{PACKAGE}/lib/{Path(library).name}"})
        platform = os.environ.get(PLATFORM) or next(each for each in platform_tags() if not _is_portable(each))
        build_data.update(pure_python=False, tag=f"py3-none-{platform}")  # the library does not link to Python

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        shutil.rmtree(self._work)


def compile_library(compiler: Sequence[str], system: str, folder: Path) -> Path:
    """`system` is the `sys.platform` on which it will run."""
    suffix, flags = {"win32": (".dll", []), "darwin": (".dylib", [])}.get(system, (".so", ["-fPIC"]))
    # Python would not find the DLLs of MinGW's runtime. Zig has none, and would make an archive for this flag.
    link_flags = ["-static"] if system == "win32" and "zig" not in " ".join(compiler) else []
    command = [*compiler, *_FLAGS, *flags, *_words("CXXFLAGS")]
    sources = sorted((FOLDER / "src").rglob("*.cpp"))
    objects, library = [folder / f"{i}.o" for i in range(len(sources))], folder / f"lib{PACKAGE}{suffix}"

    def compile_one(source: Path, output: Path) -> None:
        _run([*command, "-I", FOLDER / "src", "-c", source, "-o", output])

    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_JOBS)) as pool:
        list(pool.map(compile_one, sources, objects))
    _run([*command, "-shared", *link_flags, *objects, *_words("LDFLAGS"), "-o", library])
    if not library.is_file():
        raise BuildError(f"{compiler[0]} wrote no library.")
    return library


def _compiler() -> list[str]:
    if compiler := _words("CXX") or [each for each in _COMPILERS if shutil.which(each)][:1]:
        return compiler
    raise BuildError(f"none of the compilers {', '.join(_COMPILERS)} was found, and CXX is not set.")


def _words(variable: str) -> list[str]:
    try:
        return [word.strip('"') for word in shlex.split(os.environ.get(variable, ""), posix=os.name != "nt")]
    except ValueError as error:
        raise BuildError(f"{variable} cannot be split into words ({error}).") from error


def _run(command: Sequence[str | Path]) -> None:
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    except OSError as error:
        raise BuildError(f"{command[0]} cannot be run ({error.strerror}).") from error
    if done.returncode:
        lines = (done.stderr + done.stdout).strip().splitlines()
        causes = [line for line in lines if "error" in line.lower()] or lines
        raise BuildError(f"{command[0]} failed with status {done.returncode}. {' '.join(causes[:3])[:600]}".strip())


def _is_portable(platform: str) -> bool:
    """Such a tag promises what a local build does not keep."""
    return platform.startswith(("manylinux", "musllinux"))
