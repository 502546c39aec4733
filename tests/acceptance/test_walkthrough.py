"""The manual's walk from a model to a service, as it is printed."""

import json
import re
from pathlib import Path

import pytest
from servers import ask, server

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "walkthrough.md").read_text(encoding="utf-8")


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def test_the_service_answers_as_the_page_says(tmp_path, monkeypatch):
    pytest.importorskip("fastapi")
    monkeypatch.chdir(tmp_path)
    exec(blocks("python")[0], {})
    record, (answer, refusal) = re.search(r"--data '(.*)'", PAGE)[1], map(json.loads, blocks("json"))
    words = ["uvicorn", "service:app", "--app-dir", str(ROOT / "examples")]

    with server("SERVICE_PYTHON", words, "/docs", tmp_path) as port:
        status, text = ask(port, "/predict", record.encode())
        assert (status, json.loads(text, parse_float=lambda each: round(float(each), 2))) == (200, answer)
        status, text = ask(port, "/predict", record.replace("5.1", '"long"').encode())
        assert (status, json.loads(text)) == (422, refusal)
