"""What CatBoost reveals only through its JSON export: its trees, and the hashes of category values."""

import json
import tempfile
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

Json = dict[str, Any]


def dump_json(model: Any, **arguments: Any) -> Json:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        model.save_model(str(path), format="json", **arguments)
        return json.loads(path.read_bytes())


def hashes_of(texts: Sequence[str]) -> dict[str, int]:
    """CatBoost has no hash function in Python, but the JSON of any model lists the hashes of a given pool."""
    catboost = import_module("catboost")
    quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    model = catboost.CatBoost({"iterations": 1, "depth": 1, **quiet})
    model.fit(catboost.Pool([["a"], ["b"]], [0, 1], cat_features=[0]))
    hashes: dict[str, int] = {}
    remaining = list(texts)
    while remaining:  # of two texts with one hash, only one is listed at a time
        pool = catboost.Pool([[text] for text in remaining], cat_features=[0])
        listed = dump_json(model, pool=pool)["features_info"]["cat_features_hash"]
        hashes.update({entry["value"]: to_int32(entry["hash"]) for entry in listed})
        unlisted = [text for text in remaining if text not in hashes]
        if len(unlisted) == len(remaining):
            raise ValueError(f"CatBoost gives no hash for the category {remaining[0]!r}")
        remaining = unlisted
    return hashes


def to_int32(hash32: int) -> int:
    return (int(hash32) + 2**31) % 2**32 - 2**31
