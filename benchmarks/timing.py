"""Times the contenders in turns within one run, so that a busy moment of the machine hits them alike."""

import multiprocessing
import os
import time
from functools import cache

import numpy as np
import onnxruntime
from sizes import size

from skl2onnx_ext import feeds

ROWS_PER_ROUND = 400
SECONDS_PER_TURN = size(200) / 1000
INSTRUCTION_SETS = ("avx512", "avx2", "portable")


def best_seconds(calls, rounds):
    best = dict.fromkeys(calls, np.inf)
    for _ in range(rounds):
        for name, call in calls.items():
            call()  # warms the caches that the contender before it has used
            start = time.perf_counter()
            call()
            best[name] = min(best[name], time.perf_counter() - start)
    return best


def best_of_turns(calls, rounds):
    """For contenders that differ a hundredfold: in its turn, each is called until it has had a while."""
    best = dict.fromkeys(calls, np.inf)
    for _ in range(rounds):
        for name, call in calls.items():
            end = time.perf_counter() + SECONDS_PER_TURN
            while (start := time.perf_counter()) < end:
                call()
                best[name] = min(best[name], time.perf_counter() - start)
    return best


def session(onx, instruction_set=None):
    options = _options(instruction_set)
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(onx.SerializeToString(), options)


def _options(instruction_set):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    if instruction_set:
        import skl2onnx_ext_accelerator

        os.environ["SKL2ONNX_EXT_INSTRUCTION_SET"] = instruction_set
        options.register_custom_ops_library(skl2onnx_ext_accelerator.library_path())
    return options


def batches_of(X, rows):
    """Small batches take other rows on each call: one row, repeated, is unnaturally easy to predict."""
    return [X[start : start + rows] for start in range(0, max(ROWS_PER_ROUND, rows), rows)]


def of_functions(functions, X, rows, rounds=3):
    """Microseconds per row."""
    few = batches_of(X, rows)[:20]
    best = best_seconds({name: lambda f=f: [f(batch) for batch in few] for name, f in functions.items()}, rounds)
    return {name: seconds / len(few) / rows * 1e6 for name, seconds in best.items()}


def of_files(files, X, rows, threads):
    """Microseconds per row."""
    return of_files_by_batch(files, X, [rows], threads)[rows]


def of_files_by_batch(files, X, sizes, threads):
    """Microseconds per row for each batch size. A file named after an instruction set runs with the accelerator."""
    return _process_with(threads).apply(_of_files, ({k: onx.SerializeToString() for k, onx in files.items()}, X, sizes))


@cache
def _process_with(threads):
    """Its sessions share their threads. With threads of its own, an idle session would spin on the other's core."""
    return multiprocessing.get_context("spawn").Pool(1, onnxruntime.set_global_thread_pool_sizes, (threads, 1))


def _of_files(files, X, sizes):
    sessions = {}
    for name, file in files.items():
        options = _options(name if name in INSTRUCTION_SETS else None)
        options.use_per_session_threads = False
        sessions[name] = onnxruntime.InferenceSession(file, options)
    return {rows: _of_sessions(sessions, X, rows) for rows in sizes}


def _of_sessions(sessions, X, rows):
    batches = batches_of(X, rows)

    def calls_to(own):
        fed = [feeds(own, batch) for batch in batches]
        return lambda: [own.run(None, each) for each in fed]

    best = best_seconds({name: calls_to(own) for name, own in sessions.items()}, size(15 if rows < 1000 else 5))
    return {name: seconds / len(batches) / rows * 1e6 for name, seconds in best.items()}
