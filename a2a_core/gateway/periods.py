"""Calendar periods, in UTC, and the periods that callers name."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

HOUR = 3600
DAY = 24 * HOUR
# How far back the ledger goes, by the hour and by the day.
HOURS_KEPT = 48
DAYS_KEPT = 400
EXAMPLES = "6h, 7d, yesterday, this month, last month, ytd, 2030-03-01 or since 2030-03-01"

_LENGTHS = {"minute": 60, "hour": HOUR, "day": DAY}
_DAYS = {"d": 1, "w": 7, "m": 30, "q": 90, "y": 365}
_NUMBERS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_DATE = r"\d{4}-\d\d-\d\d"
_PERIOD = re.compile(
    rf"""\b(?:
        (?P<first>{_DATE}) \s* (?:to|until|through|and|-|\.\.) \s* (?P<last>{_DATE})
      | (?P<since>since\s+)? (?P<day>{_DATE}|yesterday)
      | (?P<count>\d{{1,6}}|{"|".join(_NUMBERS)}) [\s-]*
        (?P<unit>h|hrs?|hours?|d|days?|w|weeks?|months?|quarters?|years?)
      | (?P<which>(?:last|previous|past)\s+)?
        (?P<word>today|mtd|ytd|hour|week|month|quarter|year|(?<=st\s)day) (?:ly|[\s-]to[\s-]date)?
    )\b""",
    re.VERBOSE,
)
# What is left of a message must have none of these, or else the period was not understood.
_WORDS_OF_TIME = re.compile(
    r"""\b(?:
        ago|since|before|until|tomorrow|tonight|morning|afternoon|evening|night|weekend|fortnight
      | minutes?|hours?|days?|weeks?|months?|quarters?|years?|today|yesterday|ever|all[\s-]time
      | (?:mon|tues|wednes|thurs|fri|satur|sun)day|q[1-4]|20\d\d|\d+/\d+
      | jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|(?:in|for|of)\s+may|june?|july?
      | aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?
    )\b|\d[.,]$|\b(?:twenty|thirty|forty|fifty|sixty|ninety|half|next)[\s-](?:an?\s)?$""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class Period:
    """From `start` to just before `end`. Both are whole days, or whole hours if they are recent."""

    name: str
    start: float
    end: float = math.inf


def calendar_period(name: str, moment: float) -> tuple[float, float]:
    """The start and the end of the minute, hour, day, month or year around a moment."""
    if length := _LENGTHS.get(name):
        start = moment // length * length
        return start, start + length
    first = datetime.fromtimestamp(moment // DAY * DAY, UTC).replace(day=1)
    if name == "year":
        first = first.replace(month=1)
        return first.timestamp(), first.replace(year=first.year + 1).timestamp()
    return first.timestamp(), (first + timedelta(days=31)).replace(day=1).timestamp()


def last_days(days: int, now: float) -> Period:
    """So many days up to now, from the start of an hour or a day."""
    return _last(f"{days}d", days * DAY, now)


def find_period(text: str, now: float) -> Period | None:
    """The period that a text names, or None if it speaks of none.

    - "6h", "7d", "last 3 weeks": that much time up to now. It starts on the hour if it is under two
      days, and otherwise at midnight.
    - "today", "week", "past month", "quarter": 1, 7, 30 and 90 days.
    - "mtd" or "this month", "ytd" or "year": since the month or year began.
    - "yesterday", "last month", "last year": that day, month or year of the calendar.
    - "2030-03-01", "2030-03-01 to 2030-03-07", "since 2030-03-01": those days.

    Raises:
        ValueError: It speaks of one that is unclear, or that the ledger does not cover.
    """
    text = " ".join(text.lower().split())
    match = _PERIOD.search(text)
    around = (text[: match.start()], text[match.end() :]) if match else (text,)
    if any(_WORDS_OF_TIME.search(piece) for piece in around):
        raise ValueError("is not clear")
    if not match:
        return None
    period = _read(match, now)
    if period.start < now - DAYS_KEPT * DAY:
        raise ValueError(f"goes back further than the ledger's {DAYS_KEPT} days")
    if period.start >= min(period.end, now + 1):
        raise ValueError("is empty")
    return period


def _read(match: re.Match[str], now: float) -> Period:
    if match["first"]:
        name = f"{match['first']} to {match['last']}"
        return Period(name, _midnight(match["first"], now), _midnight(match["last"], now) + DAY)
    if match["day"]:
        start = _midnight(match["day"], now)
        return Period(match[0], start, math.inf if match["since"] else start + DAY)
    if match["count"] in _NUMBERS:
        return _counted(_NUMBERS.index(match["count"]), match["unit"], now)
    if match["count"]:
        return _counted(int(match["count"]), match["unit"], now)

    word = {"today": "day", "mtd": "month", "ytd": "year"}.get(match["word"], match["word"])
    which = (match["which"] or "").strip()
    if word not in ("month", "year") or which == "past":
        return _counted(1, word, now)
    start, _ = calendar_period(word, now)
    if which:
        return Period(f"last {word}", *calendar_period(word, start - 1))
    return Period(f"{word[0]}td", start)


def _counted(count: int, unit: str, now: float) -> Period:
    if not count:
        raise ValueError("is empty")
    if not unit.startswith("h"):
        return last_days(count * _DAYS[unit[0]], now)
    if count % 24 == 0:
        return last_days(count // 24, now)
    return _last(f"{count}h", count * HOUR, now)


def _last(name: str, seconds: float, now: float) -> Period:
    span = "hour" if seconds < (HOURS_KEPT - 1) * HOUR else "day"
    return Period(name, calendar_period(span, now - seconds)[0])


def _midnight(day: str, now: float) -> float:
    if day == "yesterday":
        return calendar_period("day", now - DAY)[0]
    try:
        return datetime.fromisoformat(day).replace(tzinfo=UTC).timestamp()
    except ValueError:
        raise ValueError("has a date that does not exist") from None
