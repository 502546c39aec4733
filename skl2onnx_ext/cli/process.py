"""Runs the command in a child process, because a bad file can crash a model library or onnxruntime."""

import multiprocessing
import os
import signal
import sys
import threading
from contextlib import suppress

import click

from ..errors import SlimInstallError, needing_full_install
from .commands import EXIT_BAD_INPUT, EXIT_BROKEN_PIPE, EXIT_FAULT, EXIT_INTERRUPTED, EXIT_OK, exit_with_error, main

#: On Ctrl-C in a terminal the child is interrupted too, and gets this long to remove its unfinished file.
_CLEAN_UP_SECONDS = 1


def run() -> None:
    child = multiprocessing.Process(target=_run_command)
    child.start()
    _exit_cleanly_on_signals()
    try:
        child.join()
    except KeyboardInterrupt:
        child.join(_CLEAN_UP_SECONDS)
        click.echo("Interrupted.", err=True)
        sys.exit(EXIT_INTERRUPTED)
    finally:
        child.terminate()
    if child.exitcode in (EXIT_OK, EXIT_FAULT, EXIT_BAD_INPUT, EXIT_INTERRUPTED, EXIT_BROKEN_PIPE):
        sys.exit(child.exitcode)
    message = (
        f"The process was stopped with status {child.exitcode}. A model library or onnxruntime may have crashed on one "
        "of the files, or memory ran out. Check that the model loads and predicts in Python."
    )
    exit_with_error(message, as_json="--json" in sys.argv)


def _run_command() -> None:
    _exit_cleanly_on_signals()
    with suppress(OSError):  # multiprocessing has put the null device in its place
        sys.stdin = open(0, closefd=False)  # noqa: SIM115
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    try:
        with needing_full_install("This command"):
            main(prog_name="skl2onnx-ext")
    except SlimInstallError as error:
        exit_with_error(str(error), as_json="--json" in sys.argv)


def _stop_with_parent() -> None:
    """A scheduler kills only the process that it started, which then cannot stop this one."""
    if (parent := multiprocessing.parent_process()) is not None:
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)


def _exit_cleanly_on_signals() -> None:
    """Those of `kill` and of a closed terminal. Windows has no SIGHUP, and under nohup it stays ignored."""
    known = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    handled = [each for each in known if signal.getsignal(each) != signal.SIG_IGN]

    def stop(number: int, frame: object) -> None:
        # A signal to the whole group reaches the child twice, and the second must not cut its clean-up short.
        for each in handled:
            signal.signal(each, signal.SIG_IGN)
        sys.exit(128 + number)

    for each in handled:
        signal.signal(each, stop)
