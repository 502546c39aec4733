"""One row under each input layout."""

import models
import timing
from sizes import size

from skl2onnx_ext import feeds, load


def layouts():
    """Microseconds for one row: of `session.run` on ready tensors, and of a predictor on a record."""
    records = models.fitted(models.PIPELINE)[1][: timing.ROWS_PER_ROUND].to_dict("records")
    calls = {}
    for layout in ("columns", "flat", "matrix"):
        onx = models.exported(models.PIPELINE, inputs=layout)
        session, predictor = timing.session(onx), load(onx, threads=1)
        fed = [feeds(session, record) for record in records]
        calls[layout, "run"] = lambda session=session, fed=fed: [session.run(None, each) for each in fed]
        calls[layout, "predict"] = lambda predictor=predictor: [predictor.predict(each) for each in records]
    results = {}
    for (layout, call), seconds in timing.best_seconds(calls, size(25)).items():
        results.setdefault(layout, {})[call] = seconds / len(records) * 1e6
    return results
