"""CatBoost trusts the indices in its files, and its format is too rich to check here. So a child process goes first."""

from pathlib import Path

from ...utils.child_process import failure_in_child

_SECONDS, _BYTES_PER_SECOND = 60, 1_000_000
#: A table of counts is read only for a prediction. A model with embeddings takes no such row, and is refused later.
_TRIAL = """
import sys, catboost
model = catboost.CatBoost()
try:
    model.load_model(sys.argv[1], format=sys.argv[2])
    texts = {*model.get_cat_feature_indices(), *model.get_text_feature_indices()}
    if not model.get_embedding_feature_indices():
        model.predict([["a" if i in texts else 0 for i in range(len(model.feature_names_))]])
except Exception as error:
    print(error)
    sys.exit(1)
"""


def require_safe_to_load(path: Path, file_format: str) -> None:
    seconds = _SECONDS + path.stat().st_size // _BYTES_PER_SECOND
    if failure := failure_in_child(["-c", _TRIAL, str(path), file_format], seconds):
        raise ValueError(failure)
