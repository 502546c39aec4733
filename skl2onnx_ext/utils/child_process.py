"""Runs Python in another process, for native code that an untrusted file can crash or hang."""

import subprocess
import sys
from collections.abc import Sequence


def failure_in_child(arguments: Sequence[str], seconds: int, stdin: bytes = b"") -> str | None:
    """None if Python with these arguments succeeds in time. Else what it printed, or how it ended."""
    try:
        done = subprocess.run([sys.executable, *arguments], input=stdin, capture_output=True, timeout=seconds)
    except subprocess.TimeoutExpired:
        return f"it was still loading after {seconds} seconds"
    if done.returncode == 0:
        return None
    return " ".join(done.stdout.decode(errors="replace").split())[:600] or f"it crashed with status {done.returncode}"
