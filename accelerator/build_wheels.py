"""Builds the full and the slim wheel for each platform, on any one machine. Needs `pip install hatchling ziglang`."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from hatch_build import FOLDER, PLATFORM, PREBUILT, compile_library

#: By the wheel's platform tag: `sys.platform` there, and Zig's name for it.
TARGETS = {
    "manylinux_2_17_x86_64": ("linux", "x86_64-linux-gnu.2.17"),
    "manylinux_2_17_aarch64": ("linux", "aarch64-linux-gnu.2.17"),
    "macosx_13_0_arm64": ("darwin", "aarch64-macos.13.0"),
    "macosx_13_0_x86_64": ("darwin", "x86_64-macos.13.0"),
    "win_amd64": ("win32", "x86_64-windows-gnu"),
}


def build(platform: str, output: Path) -> None:
    system, target = TARGETS[platform]
    with tempfile.TemporaryDirectory() as folder:
        compiler = [sys.executable, "-m", "ziglang", "c++", "-target", target, "-g0"]
        environment = {**os.environ, PREBUILT: str(compile_library(compiler, system, Path(folder))), PLATFORM: platform}
        for project in (FOLDER.parent, FOLDER.parent / "slim"):
            command = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", str(output)]
            subprocess.run(command, cwd=project, env=environment, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--platform", action="append", choices=TARGETS, help="may be repeated; the default is all")
    parser.add_argument("--output", type=Path, default=Path("dist"))
    arguments = parser.parse_args()
    for platform in arguments.platform or TARGETS:
        build(platform, arguments.output.resolve())


if __name__ == "__main__":
    main()
