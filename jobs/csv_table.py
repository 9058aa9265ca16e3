"""Reads a CSV file, as people and spreadsheets save it, into numbers and labels."""

import csv
import io
import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

Label = float | str

_DELIMITERS = ",;\t|"
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"}
_NUMBERS = {
    mark: re.compile(
        rf"[+-]?(?=[{mark}]?\d)(\d*|[1-9]\d{{0,2}}([{grouping}' ]\d{{3}})+)"
        rf"([{mark}]\d*)?([eE][+-]?\d+)?"
    )
    for mark, grouping in (".,", ",.")
}


class DataError(Exception):
    """The input cannot be used. The message names the cause."""


class _Row(NamedTuple):
    line: int
    cells: list[str]


class Table:
    """The cells below the header, which is the first row to name the label."""

    def __init__(self, content: bytes, label: str, encoding: str) -> None:
        try:
            text = content.decode(encoding)
        except (UnicodeError, LookupError) as error:
            raise DataError(f"{error}. Save it as UTF-8, or name its --encoding") from error
        self._delimiter, self.header, self._rows = _table(text, label)

    def decimal_mark(self, columns: list[int]) -> str:
        return _decimal_mark(self._rows, columns, self._delimiter)

    def texts(self, column: int) -> list[str | None]:
        return [row.cells[column] or None for row in self._rows]

    def numbers(
        self, column: int, mark: str, *, gaps: bool = False, advice: str = ""
    ) -> list[float]:
        """With `gaps`, an empty cell or one such as NA is NaN."""
        values = []
        for line, cells in self._rows:
            value = _number(cells[column], mark)
            if value is None and not (gaps and cells[column].casefold() in _MISSING):
                raise DataError(
                    f"line {line}, column {self.header[column]!r}: {cells[column]!r} is not a "
                    f"number with the decimal mark {mark!r}{advice}"
                )
            values.append(math.nan if value is None else value)
        return values

    def labels(self, column: int, mark: str) -> list[Label]:
        for line, cells in self._rows:
            if not cells[column]:
                raise DataError(f"line {line} has no label")
        return _labels([(line, cells[column]) for line, cells in self._rows], mark)

    def classes(self, columns: list[int], mark: str) -> list[list[Label | None]]:
        """Columns that must spell their classes alike. A gap is None."""
        cells = [(row.line, row.cells[column]) for row in self._rows for column in columns]
        # Among words, "None" or "NA" may well be a class.
        has_numbers = any(_number(cell, mark) is not None for _, cell in cells)
        gaps = _MISSING if has_numbers else {""}
        labels = iter(_labels([each for each in cells if each[1].casefold() not in gaps], mark))
        found = [None if cell.casefold() in gaps else next(labels) for _, cell in cells]
        return [found[place :: len(columns)] for place in range(len(columns))]


def read_csv(
    content: bytes,
    label: str,
    *,
    features: Sequence[str] | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
) -> list[tuple[list[float], Label]]:
    """Return each row's features and label. Without `decimal`, the numbers must show theirs."""
    table = Table(content, label, encoding)
    target, columns = find_label_and_features(table.header, label, features)
    mark = decimal or table.decimal_mark(columns)
    advice = ". Name the columns to learn from with --features" * (not features)
    values = [table.numbers(column, mark, advice=advice) for column in columns]
    return [(x, y) for *x, y in zip(*values, table.labels(target, mark), strict=True)]


def find_label_and_features(
    names: Sequence[str], label: str, features: Sequence[str] | None
) -> tuple[int, list[int]]:
    target = find_column(names, label)
    if features:
        columns = [find_column(names, name, "--features") for name in features]
    else:
        # A first column with no name is the row index that pandas and R write.
        columns = [i for i, name in enumerate(names) if i != target and (name or i > 0)]
    if target in columns:
        raise DataError(f"--features must not name the label, {names[target]!r}")
    if not columns:
        raise DataError(f"there is no column to learn from beside {label!r}")
    return target, columns


def find_column(names: Sequence[str], wanted: str, flag: str = "--label") -> int:
    """Return the place of a column, whatever its letter case and spacing."""
    places = [i for i, name in enumerate(names) if _fold(name) == _fold(wanted)]
    if len(places) != 1:
        raise DataError(
            f"{len(places) or 'no'} columns are named {wanted!r}. "
            f"Give {flag} one of: {', '.join(filter(None, names))}"
        )
    return places[0]


def _fold(name: str) -> str:
    return " ".join(name.replace("_", " ").casefold().split())


def _rows(text: str, delimiter: str) -> Iterator[_Row]:
    """Yield the rows that are not empty, without stray spaces or empty cells at the end."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        for raw in reader:
            cells = [" ".join(cell.split()) for cell in raw]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield _Row(reader.line_num, cells)
    except csv.Error as error:
        raise DataError(f"line {reader.line_num}: {error}. Is a quote left open?") from error


def _table(text: str, label: str) -> tuple[str, list[str], list[_Row]]:
    """Find the header, which is the first row to name the label, and the rows below it."""
    widest: list[str] = []
    for delimiter in _DELIMITERS:
        if delimiter not in text:
            continue
        rows = _rows(text, delimiter)
        for row in rows:
            if len(row.cells) > 1 and _fold(label) in map(_fold, row.cells):
                body = [below for below in rows if below.cells != row.cells]
                return delimiter, *_align(row.cells, body, label)
            widest = max(widest, row.cells, key=len)
    if not widest:
        raise DataError("it has no columns separated by commas, semicolons, tabs or bars")
    raise DataError(
        f"no header row has a column named {label!r}. Give --label one of: {', '.join(widest)}"
    )


def _align(header: list[str], rows: list[_Row], label: str) -> tuple[list[str], list[_Row]]:
    """Give every row the header's width, and drop the columns that are wholly empty."""
    if not rows:
        raise DataError("it has no rows below the header")
    for row in rows:
        if len(row.cells) > len(header):
            raise DataError(
                f"line {row.line} has {len(row.cells)} values, but the header has {len(header)} "
                f"columns: {' | '.join(row.cells)[:100]}"
            )
        row.cells.extend([""] * (len(header) - len(row.cells)))
    target = find_column(header, label)
    kept = [i for i in range(len(header)) if i == target or any(row.cells[i] for row in rows)]
    return [header[i] for i in kept], [_Row(r.line, [r.cells[i] for i in kept]) for r in rows]


def _number(cell: str, mark: str) -> float | None:
    cell = cell.replace("\N{MINUS SIGN}", "-")
    if not _NUMBERS[mark].fullmatch(cell):
        return None
    value = float(re.sub(rf"[^\deE+\-{mark}]", "", cell).replace(mark, "."))
    return value if math.isfinite(value) else None


def _decimal_mark(rows: list[_Row], columns: list[int], delimiter: str) -> str:
    """Take the mark from the first number that reads only one way, such as 0,5."""
    doubt = None
    for row in rows:
        for cell in (row.cells[column] for column in columns):
            point, comma = _number(cell, "."), _number(cell, ",")
            if point == comma:
                continue
            if point is None or comma is None:
                return "," if point is None else "."
            # Between commas, 1.234 is plain CSV.
            if doubt is None and (delimiter != "," or "," in cell):
                doubt = f"line {row.line}: {cell!r} may be {point:g} or {comma:g}"
    if doubt:
        raise DataError(f"{doubt}. Pass --decimal . or --decimal ,")
    return "."


def _labels(cells: list[tuple[int, str]], mark: str) -> list[Label]:
    """Return numbers or words, refusing slips that would silently make a class of their own."""
    labels: list[Label] = []
    spellings: dict[str, str] = {}
    for line, cell in cells:
        number = _number(cell, mark)
        labels.append(cell if number is None else number)
        # Single letters are left alone: "a" and "A" are two classes of handwriting.
        first = spellings.setdefault(cell.casefold(), cell)
        if number is None and len(cell) > 1 and first != cell:
            raise DataError(f"line {line}: the label {cell!r} is also spelled {first!r}")
        if type(labels[-1]) is not type(labels[0]):
            raise DataError(
                f"line {line}: the label {cell!r} follows {cells[0][1]!r}. "
                "Use only numbers, or only words"
            )
    return labels
