"""Converts between dates and seconds since 1970, in stock ops. A date has no time zone here.

Years are counted from March, so that a leap day is a year's last.
"""

import tensorflow as tf

from .._args.casts import MISSING
from .._runtime.constants import constant

PARTS = ("year", "month", "day", "weekday", "hour")
EARLIEST, LATEST = -62_135_596_800, 253_402_300_799  # The seconds of the years 1 to 9999.

_DAY = 86_400
_DAYS_BEFORE_1970 = 719_468  # From 1 March of the year 0, which was a Wednesday.
# TFLite cannot divide int64. So whole days are found modulo a prime that exceeds their number,
# where dividing is multiplying by an inverse.
_PRIME = 4_194_301
_ISO = (
    r"(\d{4})-?(\d\d)-?(\d\d)"
    r"(?:[T ](\d\d)(?::?(\d\d)(?::?(\d\d)(?:[.,]\d+)?)?)?)?"
    r" ?(?:Z|UTC|[+-]\d\d(?::?\d\d){0,2})?"
)


def date_parts(seconds: tf.Tensor) -> dict[str, tf.Tensor]:
    """Each of the `PARTS`, as int64: `MISSING` for a missing date, and -1 for an invalid one."""
    is_valid = (seconds >= constant(EARLIEST, tf.int64)) & (seconds <= constant(LATEST, tf.int64))
    elapsed = tf.where(is_valid, seconds, constant(0, tf.int64)) + _DAYS_BEFORE_1970 * _DAY
    since_midnight = elapsed % _DAY
    days = (elapsed - since_midnight) % _PRIME * pow(_DAY, -1, _PRIME) % _PRIME
    days = tf.cast(days, tf.int32)
    # Counted in quarters of a day, every century and every year is as long as the others.
    quarters = 4 * days + 3
    in_century = quarters % 146_097 // 4 * 4 + 3
    day_of_year = in_century % 1461 // 4
    months = (5 * day_of_year + 2) // 153
    parts = {
        "year": quarters // 146_097 * 100 + in_century // 1461 + months // 10,
        "month": (months + 2) % 12 + 1,
        "day": day_of_year - (153 * months + 2) // 5 + 1,
        "weekday": (days + 2) % 7,
        "hour": tf.cast(since_midnight, tf.int32) // 3600,
    }
    is_missing = tf.equal(seconds, constant(MISSING, tf.int64))
    otherwise = tf.where(is_missing, seconds, constant(-1, tf.int64))
    return {name: tf.where(is_valid, tf.cast(x, tf.int64), otherwise) for name, x in parts.items()}


def parse_iso(text: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The seconds on the text's own clock, and where the text is neither a date nor empty."""
    text = tf.strings.regex_replace(tf.strings.strip(text), r"^(\d{4}-\d\d)$", r"\1-01")
    is_iso = tf.strings.regex_full_match(text, _ISO)
    digits = tf.strings.regex_replace(tf.where(is_iso, text, "19700101"), _ISO, r"\1\2\3\4\5\6")
    number = tf.strings.to_number(tf.strings.substr(digits + "000000", 0, 14), tf.int64)
    month, day, hour, minute, second = (number // 100**i % 100 for i in range(4, -1, -1))
    years = number // 10**10 - tf.cast(month < 3, tf.int64)
    days = 365 * years + years // 4 - years // 100 + years // 400
    days += (153 * ((month + 9) % 12) + 2) // 5 + day - 1 - _DAYS_BEFORE_1970
    seconds = days * _DAY + hour * 3600 + minute * 60 + tf.minimum(second, 59)
    found = date_parts(seconds)
    exists = tf.equal(found["month"], month) & tf.equal(found["day"], day)
    is_date = is_iso & exists & (hour < 24) & (minute < 60) & (second <= 60)
    return tf.where(is_date, seconds, constant(MISSING, tf.int64)), ~is_date & (text != "")
