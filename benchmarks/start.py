"""A new process's time to its first answer: from the file, and from the pickled model."""

import pickle
import tempfile
from pathlib import Path

import models
import numpy as np
import onnx
from processes import cost_of_python
from sizes import size

FROM_FILE = "import skl2onnx_ext; skl2onnx_ext.load('model.onnx').predict({})"
FROM_PICKLE = "import pickle; pickle.load(open('model.pkl', 'rb')).predict({})"


def measure():
    return {name: _measure(name) for name in models.MAIN}


def _measure(name):
    model, X = models.fitted(name)
    if isinstance(X, np.ndarray):
        row = f"numpy.array({X[:1].tolist()}, 'float32')"
        programs = {"file": FROM_FILE.format(row), "pickle": FROM_PICKLE.format(row)}
        programs = {each: f"import numpy; {code}" for each, code in programs.items()}
    else:
        (record,) = X[:1].to_dict("records")
        from_pickle = FROM_PICKLE.format(f"pandas.DataFrame([{record}])")
        programs = {"file": FROM_FILE.format(record), "pickle": f"import pandas; {from_pickle}"}
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(models.exported(name), Path(folder, "model.onnx"))
        Path(folder, "model.pkl").write_bytes(pickle.dumps(model))
        rounds = [{k: cost_of_python(folder, "-c", code) for k, code in programs.items()} for _ in range(size(3))]
    return {each: min((costs[each] for costs in rounds), key=lambda cost: cost["seconds"]) for each in programs}
