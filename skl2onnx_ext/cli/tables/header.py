"""Finds the delimiter and the header of a CSV, and the model's columns in any header."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice, product

from ...errors import InputError
from ...utils.column_names import find_columns
from .csv_text import Row, is_blank, open_text, parse_rows, read_lines, trim
from .sources import Source

MISSING = {"", "NA", "N/A", "n/a", "NaN", "nan", "NAN", "null", "NULL", "None", "<NA>", "#N/A"}
_DELIMITERS = ",;\t|"
_MAX_LINES_ABOVE_HEADER = 50
#: With the wrong delimiter, a stray quote would make one cell of all that follows.
_MAX_LINES_TRIED = 1000
_NUMBER_LIKE = re.compile(r"[-+]?[\d.,]+([eE][-+]?\d+)?")


@dataclass(frozen=True)
class WantedColumns:
    #: Those of the model. If it has none, it takes `width` columns in order, or all if that is None too.
    names: Sequence[str] | None
    width: int | None
    #: The names of further columns.
    others: Sequence[str] = ()
    #: The model's library wrote underscores for the spaces in `names`, so the header's spelling is the true one.
    has_underscores: bool = False

    def find(self, source: Source, header: Sequence[str]) -> tuple[list[str], dict[str, int]]:
        """A name for each of the model's columns, in its order, and the positions of those and of `others`."""
        others = dict(zip(self.others, (_find(source, [name], header)[0] for name in self.others), strict=True))
        if self.names:
            positions = _find(source, self.names, header)
        else:
            positions = [i for i in range(len(header)) if len(header) == self.width or i not in others.values()]
            if not positions or self.width not in (None, len(positions)):
                beside = " beside those of --keep and --offset" if others else ""
                raise _width_error(source, f"{len(positions)} columns{beside}", self.width or 1)
        found = [header[i] for i in positions]
        names = list(self.names or (found if len(set(found)) == len(found) else map(str, positions)))
        if self.has_underscores and [cell.replace(" ", "_") for cell in found] == names:
            names = found
        return names, dict(zip(names, positions, strict=True)) | others


def normalize_spelling(text: str) -> str:
    """Equal for spellings that people take for the same."""
    return unicodedata.normalize("NFKC", text).casefold().strip(" .")


_SPELLINGS: Sequence[Callable[[str], str]] = (str, str.strip, normalize_spelling)


def is_padded(source: Source, delimiter: str, line: int, names: Sequence[str]) -> bool:
    """Whether the header on that line has spaces around its cells, which the model's `names` have not."""
    with open_text(source) as file:
        rows = parse_rows(source, read_lines(source, file, line), delimiter, strict=False)
        header = next((cells for number, cells in rows if number == line), [])
    return any(cell.strip() and cell != cell.strip() and cell not in names for cell in header)


def find_header(source: Source, wanted: WantedColumns) -> tuple[str, int, list[str]]:
    """The delimiter, the last line above the rows, and a name for each column. Without a header, that is its number."""
    with open_text(source) as file:
        lines = read_lines(source, file, _MAX_LINES_TRIED)
    starts = {}
    for delimiter in _DELIMITERS:
        rows = (row for row in parse_rows(source, lines, delimiter, strict=False) if not is_blank(row[1]))
        starts[delimiter] = list(islice(rows, _MAX_LINES_ABOVE_HEADER))
    if not starts[","]:
        raise InputError(f"{source} is empty.")
    if names := wanted.names or wanted.others:
        return _locate_by_names(starts, names)
    return _locate_by_width(source, starts, wanted.width)


def _find(source: Source, names: Sequence[str], header: Sequence[str]) -> list[int]:
    """By the exact spelling if possible."""
    for spell in _SPELLINGS:
        if positions := find_columns([*map(spell, names)], [*map(spell, header)]):
            return positions
    spelled = [*map(normalize_spelling, header)]
    name = next((name for name in names if not find_columns([normalize_spelling(name)], spelled)), names[0])
    raise InputError(f"{source} must have a header with one column named {name!r}, and has {header.count(name)}.")


def _width_error(source: Source, found: str, width: int) -> InputError:
    return InputError(
        f"{source} has {found}, and the model takes {width}. It was fitted without column names, "
        "so the file must hold its columns alone, in the order of training."
    )


def _locate_by_names(starts: dict[str, list[Row]], names: Sequence[str]) -> tuple[str, int, list[str]]:
    """The first row that has all `names`, or else the one with the most. `starts` has the first rows by delimiter."""
    candidates = [(delimiter, line, trim(cells)) for delimiter, rows in starts.items() for line, cells in rows]
    for spell, (delimiter, line, header) in product(_SPELLINGS, candidates):
        if find_columns([*map(spell, names)], [*map(spell, header)]):
            return delimiter, line, header
    return max(candidates, key=lambda candidate: len(set(candidate[2]) & set(names)))


def _locate_by_width(source: Source, starts: dict[str, list[Row]], width: int | None) -> tuple[str, int, list[str]]:
    widths = {delimiter: _usual_width(rows) for delimiter, rows in starts.items()}
    # Decimal commas split evenly too, so any other delimiter that fits wins over the comma.
    fitting = [each for each in reversed(_DELIMITERS) if (widths[each] == width if width else widths[each] > 1)]
    if width and not fitting:
        raise _width_error(source, f"{max(widths.values())} columns", width)
    delimiter = fitting[0] if fitting else ","
    rows, width = starts[delimiter], width or widths[delimiter]
    first = next(i for i, (_, cells) in enumerate(rows) if len(cells) >= width and (width == 1 or not _is_title(cells)))
    header = trim(rows[first][1])
    if header and not header[0] and len(header) == width and _is_header(header[1:], rows[first + 1 :]):
        raise InputError(f"{source} starts with an unnamed column, such as pandas' index. Save it with index=False.")
    has_header, numbers = _is_header(header, rows[first + 1 :]), [str(i) for i in range(width)]
    above = rows[: first + has_header]
    return delimiter, above[-1][0] if above else 0, header[:width] if has_header and header[width - 1 :] else numbers


def _usual_width(rows: Sequence[Row]) -> int:
    """That of the rows of the usual length, without the empty columns that a spreadsheet leaves at the end."""
    counts = Counter(len(cells) for _, cells in rows)
    usual = max((length for length, n in counts.items() if 2 * n >= max(counts.values())), default=0)
    return max((len(trim(cells)) for _, cells in rows if len(cells) == usual), default=0)


def _is_title(cells: Sequence[str]) -> bool:
    """A lone number is a row whose other values are missing."""
    return len(trim(cells)) == 1 and not _NUMBER_LIKE.fullmatch(cells[0].strip())


def _is_header(cells: Sequence[str], below: Sequence[Row]) -> bool:
    """pandas numbers the columns of an array; any other header has no numbers, where the rows below do."""
    if len(cells) > 1 and list(cells) == [str(i) for i in range(len(cells))]:
        return True
    if MISSING.issuperset(cells):
        return False
    has_numbers_below = any(_NUMBER_LIKE.fullmatch(cell.strip()) for _, row in below for cell in row)
    return not any(_NUMBER_LIKE.fullmatch(cell) for cell in cells) and (has_numbers_below or not below)
