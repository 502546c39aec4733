"""The manual's walk from a model to a service, as it is printed."""

import json
import re
import subprocess
import sys
from http.client import HTTPConnection
from pathlib import Path

PAGE = (Path(__file__).parents[2] / "docs" / "walkthrough.md").read_text(encoding="utf-8")
#: The service runs as if these were absent, as they are in the slim install.
ABSENT = ["click", "joblib", "lightgbm", "pandas", "pyarrow", "rich", "scipy", "skl2onnx", "sklearn"]


def block(language):
    (code,) = re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)
    return code


def post(address, body):
    connection = HTTPConnection(address, timeout=60)
    connection.request("POST", "/", body)
    with connection.getresponse() as response:
        return response.status, json.load(response)


def test_the_service_answers_as_the_page_says(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(block("python"), {})
    Path("service.py").write_text(f"import sys; sys.modules.update(dict.fromkeys({ABSENT}))\n{block('py')}")
    record = re.search(r"--data '(.*)'", PAGE)[1]

    with subprocess.Popen([sys.executable, "service.py", "0"], stdout=subprocess.PIPE, text=True) as service:
        try:
            address = re.search(r"127\.0\.0\.1:\d+", service.stdout.readline())[0]
            assert post(address, record) == (200, json.loads(block("json")))
            status, answer = post(address, record.replace("5.1", '"long"'))
            assert status == 400
            assert "'sepal_length' holds 'long'" in answer["error"]
        finally:
            service.terminate()
