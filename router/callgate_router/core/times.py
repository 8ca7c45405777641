"""Times as people write them. One that names no zone is in UTC."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta

_DURATION = re.compile(r"(\d{1,6}) ?([smhdw])")
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_UNIX_TIME = re.compile(r"\d{9,10}(\.\d+)?")
_MONTH = re.compile(r"\d{4}-\d\d")
_SPACE_FOR_PLUS = re.compile(r"(?<=:\d\d)(\.\d+)? (?=\d\d:?\d\d$)")  # A URL's query does that.
YEARS = range(1970, 9000)


def now() -> datetime:
    return datetime.now(UTC)


def start_of(day: date) -> datetime:
    return datetime.combine(day, time(), UTC)


def parse_duration(text: str) -> timedelta | None:
    """Read a text such as "7d" or "90m". Return None if it is no duration."""
    found = _DURATION.fullmatch(text.strip().lower())
    return timedelta(**{_UNITS[found[2]]: int(found[1])}) if found else None


def parse_past_time(text: str) -> datetime:
    """Read a time, or a duration that counts back from now. A date or a month means its start."""
    duration = parse_duration(text)
    if duration is None:
        return _parse_time(text)
    return now() - min(duration, now() - start_of(date(YEARS.start, 1, 1)))


def parse_expiry(text: str) -> datetime:
    """Read a time. A date means the end of that day."""
    moment = _parse_time(text)
    if _UNIX_TIME.fullmatch(text.strip()):
        return moment  # `date.fromisoformat` would take some of these for dates.
    with suppress(ValueError):
        date.fromisoformat(text.strip())
        return moment + timedelta(days=1)
    return moment


def _parse_time(text: str) -> datetime:
    text = text.strip()
    if _UNIX_TIME.fullmatch(text):
        return datetime.fromtimestamp(float(text), UTC)
    iso_text = f"{text}-01" if _MONTH.fullmatch(text) else _SPACE_FOR_PLUS.sub(r"\1+", text)
    with suppress(ValueError):
        moment = datetime.fromisoformat(iso_text.upper())
        if moment.year in YEARS:
            return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    raise ValueError("must be a date such as 2027-06-30, or a time such as 2027-06-30T12:00:00Z")
