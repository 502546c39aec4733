import pytest
from notebooks import competitions, people, places, production, projects  # noqa: F401
from notebooks.common import JOBS
from skl2onnx import to_onnx
from support import assert_same


@pytest.mark.slow
@pytest.mark.parametrize("name", JOBS)
def test_a_job_exports_as_it_is_written(name):
    model, held_out, *sample = JOBS[name]()
    onx = to_onnx(model, sample[0] if sample else held_out[:1])
    assert_same(model, onx, held_out.copy())
