"""Times rivals in turns within one run, so that a busy moment of the machine hits them alike."""

import time

import numpy as np
import onnxruntime

from skl2onnx_ext import feeds

ROUNDS, ROWS_A_ROUND = 9, 400


def best_seconds(calls, rounds=ROUNDS):
    best = dict.fromkeys(calls, np.inf)
    for _ in range(rounds):
        for name, call in calls.items():
            call()  # warms the caches that the rival before it has used
            start = time.perf_counter()
            call()
            best[name] = min(best[name], time.perf_counter() - start)
    return best


def session(onx, threads):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    # An idle rival's spinning threads would take a core from the one being timed.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(onx.SerializeToString(), options)


def microseconds_a_row(sessions, functions, X, rows):
    """Small batches take other rows on each call: one row, repeated, is unnaturally easy to predict."""
    batches = [X[start : start + rows] for start in range(0, max(ROWS_A_ROUND, rows), rows)]

    def of_session(own):
        fed = [feeds(own, batch) for batch in batches]
        return lambda: [own.run(None, each) for each in fed]

    best = best_seconds({name: of_session(own) for name, own in sessions.items()}, ROUNDS if rows < 1000 else 4)
    best = {name: seconds / len(batches) for name, seconds in best.items()}
    few = batches[:20]
    others = best_seconds({name: lambda f=f: [f(batch) for batch in few] for name, f in functions.items()}, 2)
    best.update({name: seconds / len(few) for name, seconds in others.items()})
    return {name: seconds / rows * 1e6 for name, seconds in best.items()}
