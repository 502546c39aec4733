"""Code that the formulas of several toolkits share. It is traced like theirs."""

import numpy as np
import pandas as pd


def day_numbers(dates: pd.Series) -> pd.Series:
    """As `toordinal`, and NaN for a missing date."""
    return dates.map(lambda date: date.toordinal() if pd.notna(date) else np.nan)
