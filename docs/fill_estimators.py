"""Runs the sweep of `tests/sweep.py`, and writes its table into models.md: `python docs/fill_estimators.py`."""

import re
import sys
import warnings
from pathlib import Path

import sklearn

if __name__ == "__main__":
    page = Path(__file__).with_name("models.md")
    sys.path.insert(0, str(page.parents[1] / "tests"))
    import sweep

    warnings.simplefilter("ignore")
    rows = {}
    for row, entry in map(sweep.outcome, sweep.ESTIMATORS):
        rows.setdefault(row, []).append(entry)
    lines = [f"| in scikit-learn {sklearn.__version__.rpartition('.')[0]} | classes |", "| --- | --- |"]
    lines += [f"| {row} | {', '.join(rows[row])} |" for row in sweep.ROWS if row in rows]
    text = re.sub(r"\| in scikit-learn .*\n(\|.*\n)+", "\n".join(lines) + "\n", page.read_text(encoding="utf-8"))
    page.write_text(text, encoding="utf-8")
