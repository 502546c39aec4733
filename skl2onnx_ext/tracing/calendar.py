"""The Gregorian calendar as arithmetic on whole numbers. They are doubles, so that NaN can mean a missing date.

The conversions follow Howard Hinnant's idea: a year that starts in March ends with its leap day, and 400 years always
have 146,097 days.
"""

from ..ir.expressions.expr import Expr, where
from ..utils.arrays import F64
from ..utils.dates import MILLISECONDS_PER_DAY

_DAYS_PER_ERA = 146_097
#: From 1 March of the year 0 to 1 January 1970.
_EPOCH = 719_468


def quotient(x: Expr, divisor: float) -> Expr:
    """Exact for whole numbers of this size, and quicker than `floor_divide`."""
    return (x / divisor).apply("floor")


def remainder(x: Expr, divisor: float) -> Expr:
    return x - quotient(x, divisor) * divisor


def timestamp(days: Expr, time_of_day: Expr | None = None) -> Expr:
    midnight = days * MILLISECONDS_PER_DAY
    return midnight if time_of_day is None else midnight + time_of_day


def days_of(milliseconds: Expr) -> Expr:
    """Since 1970."""
    if milliseconds.op == "multiply" and milliseconds.operands[1].parameter == MILLISECONDS_PER_DAY:
        days = milliseconds.operands[0]
        if days.op in ("floor", "where"):  # made here or by the parser, and so whole
            return days
    return quotient(milliseconds, MILLISECONDS_PER_DAY)


def days_from_date(year: Expr, month: Expr, day: Expr) -> Expr:
    is_early = (month <= 2).cast(F64)
    shifted_year, shifted_month = year - is_early, month - 3 + is_early * 12
    leap_days = quotient(shifted_year, 4) - quotient(shifted_year, 100) + quotient(shifted_year, 400)
    return shifted_year * 365 + leap_days + quotient(shifted_month * 153 + 2, 5) + day - (_EPOCH + 1)


def date_from_days(days: Expr) -> tuple[Expr, Expr, Expr]:
    """The year, the month and the day."""
    era = quotient(days + _EPOCH, _DAYS_PER_ERA)
    in_era = days + _EPOCH - era * _DAYS_PER_ERA
    years = quotient(in_era - quotient(in_era, 1460) + quotient(in_era, 36_524) - quotient(in_era, 146_096), 365)
    in_year = in_era - (years * 365 + quotient(years, 4) - quotient(years, 100))
    months = quotient(in_year * 5 + 2, 153)
    is_next_year = (months >= 10).cast(F64)
    return years + era * 400 + is_next_year, months + 3 - is_next_year * 12, in_year - quotient(months * 153 + 2, 5) + 1


def day_of_week(days: Expr) -> Expr:
    """0 for Monday."""
    return remainder(days + 3, 7)


def day_of_year(days: Expr) -> Expr:
    last_year = date_from_days(days)[0] - 1
    leap_days = quotient(last_year, 4) - quotient(last_year, 100) + quotient(last_year, 400)
    return days - (last_year * 365 + leap_days) + (_EPOCH - 305)


def days_in_month(year: Expr, month: Expr) -> Expr:
    return where(month.equals(2), is_leap_year(year).cast(F64) + 28, remainder(month + quotient(month, 8), 2) + 30)


def is_leap_year(year: Expr) -> Expr:
    return remainder(year, 4).equals(0) & (~remainder(year, 100).equals(0) | remainder(year, 400).equals(0))


def iso_year_and_week(days: Expr) -> tuple[Expr, Expr]:
    """A week belongs to the year that has its Thursday."""
    thursday = days - day_of_week(days) + 3
    return date_from_days(thursday)[0], quotient(day_of_year(thursday) - 1, 7) + 1
