"""Dates and times as people type them, read by python-dateutil.

Nothing is guessed: a date needs its day, its month and all four digits of its year, and one that
can be read two ways, such as 03/04/2026, is refused. The errors of `parse_day` and `parse_step`
are written for the user who typed the text.
"""

import argparse
import contextlib
import re
from collections.abc import Callable, Iterator
from datetime import date, datetime, timedelta
from typing import Any, TypeVar

from dateutil import parser

_T = TypeVar("_T")

_DAYS_AGO = {"TODAY": 0, "YESTERDAY": 1}
_ISO_DATE = re.compile(r"\d{4}-?(\d\d-?\d\d|W\d\d)")
# dateutil fills in what the text lacks from a default, so two defaults reveal a missing part.
_DEFAULTS = datetime(2000, 1, 1), datetime(2004, 3, 2)


class AmbiguousDateError(ValueError):
    """The text can be read in more than one way. The message says how to write it."""


def parse_time(typed: str) -> datetime:
    """Return the time in a text such as `2026-03-07 14:00`, `7 March 2026` or `yesterday`.

    It has no time zone unless the text gives UTC or an offset. Raises ValueError.
    """

    def offset_of(zone: str | None, offset: int | None) -> int | None:
        # CST is a zone of both America and China, and POSIX reads UTC+3 as three hours behind.
        if (zone and offset is None) or re.search(r"[A-Z][+-][\d:]+$", typed.strip().upper()):
            raise AmbiguousDateError(
                f"the time zone in {typed!r:.80} is ambiguous: write only its offset, as +02:00"
            )
        return offset

    return _parse(typed, tzinfos=offset_of)


def parse_day(typed: str) -> date:
    """Return the day as it is written, whatever time and zone follow it. Raises ValueError."""
    with raising_instead(ValueError(f"there is no day {typed!r:.80}: write one like 2026-03-05")):
        return _day(typed)


def parse_step(typed: str) -> int | date:
    """Return a whole number, or else a day. Raises ValueError."""
    with contextlib.suppress(ValueError):
        return int(typed)
    with raising_instead(
        ValueError(f"write a whole number, or a day as 2026-03-07, not {typed!r:.80}")
    ):
        return _day(typed)


def argument_type(parse: Callable[[str], _T]) -> Callable[[str], _T]:
    """Return `parse` as a `type` for argparse, which would otherwise hide its messages."""

    def parsed(typed: str) -> _T:
        try:
            return parse(typed)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return parsed


@contextlib.contextmanager
def raising_instead(error: ValueError) -> Iterator[None]:
    """Raise `error` in place of a parser's, unless that says how to write an ambiguous text."""
    try:
        yield
    except AmbiguousDateError:
        raise
    except (ValueError, OverflowError):
        raise error from None


def _day(typed: str) -> date:
    # Java's schedulers end a time with its zone, as in [Europe/Berlin].
    return _parse(re.sub(r"\[[\w/+-]+\]\s*$", "", typed), ignoretz=True).date()


def _parse(typed: str, **zone_options: Any) -> datetime:
    text = typed.strip().upper()
    if text in _DAYS_AGO:
        text = str(date.today() - timedelta(_DAYS_AGO[text]))
    if _ISO_DATE.match(text):
        with contextlib.suppress(ValueError, OverflowError):
            return parser.isoparse(text)
    # A year that comes first is followed by the month, everywhere.
    day_first = not re.match(r"\D*\d{4}", text)
    try:
        time, again = (parser.parse(text, default=day, **zone_options) for day in _DEFAULTS)
        swapped = parser.parse(text, dayfirst=day_first, default=time, **zone_options)
    except ArithmeticError as error:
        raise ValueError(f"{typed!r:.80} is not a date") from error
    if time != again or str(time.year) not in text:
        raise ValueError(f"{typed!r:.80} lacks its day, its month or its full year")
    if swapped != time:
        raise AmbiguousDateError(
            f"{typed!r:.80} could be {time.date()} or {swapped.date()}: write the year first"
        )
    time.utcoffset()  # raises ValueError for an offset of 24 hours or more
    return time
