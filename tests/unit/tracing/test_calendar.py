import numpy as np
import pandas as pd

from skl2onnx_ext.ir.expressions.expr import evaluate, node
from skl2onnx_ext.tracing import calendar
from skl2onnx_ext.utils.arrays import F64


def test_every_day_of_five_centuries():
    dates, days = pd.date_range("1700-01-01", "2200-12-31"), node("variable", (), F64)
    numbers = dates.to_numpy().astype("datetime64[D]").astype(float)
    year, month, day = calendar.date_from_days(days)
    expected = {
        year: dates.year,
        month: dates.month,
        day: dates.day,
        calendar.days_from_date(year, month, day): numbers,
        calendar.day_of_week(days): dates.dayofweek,
        calendar.day_of_year(days): dates.dayofyear,
        calendar.days_in_month(year, month): dates.days_in_month,
        calendar.iso_year_and_week(days)[1]: dates.isocalendar().week.to_numpy(float),
    }
    np.testing.assert_array_equal(evaluate(list(expected), {days: numbers}), list(expected.values()))
