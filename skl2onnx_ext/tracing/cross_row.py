"""Constructs that make one row's result depend on other rows or on the outside world, each with its cause and fix."""

_BATCH = "so a row's prediction would depend on the rows that are served with it"

DROPS_ROWS = (
    "drops or repeats rows, but a model must give one prediction for each row",
    "Filter the rows before the pipeline, or fill in the missing values.",
)
READS_OTHER_ROWS = (f"reads other rows, {_BATCH}", "Compute that column before the pipeline, and pass it in.")
CLOCK = (
    "reads the clock, so the file would keep the time of the export for ever",
    "Pass the date in as a column, or store a reference date in `fit`.",
)
RANDOM = ("is random, so no file can give the same result", "Add noise only to the training data, before `fit`.")
OUTSIDE = ("reads or changes something outside the model", "Load what it needs in `fit`, and store that on the step.")
FITS = (f"fits on the rows being served, {_BATCH}", "Fit it in `fit`, and call only `transform` here.")
STORE_CATEGORIES = "Store the categories in `fit`, and use `pd.Categorical(values, categories=...)`."


def statistic(name: str) -> tuple[str, str]:
    return f"is taken over the rows being served, {_BATCH}", f"Compute the {name} in `fit`, and store it on the step."


_STATISTICS = {
    **dict.fromkeys(("quantile", "percentile", "nanpercentile", "nanquantile"), "quantile"),
    **dict.fromkeys(("value_counts", "bincount", "histogram"), "counts"),
    **dict.fromkeys(("unique", "nunique", "factorize"), "list of values"),
    **dict.fromkeys(("groupby", "pivot_table", "crosstab"), "table of groups"),
    **dict.fromkeys(("describe", "corr", "cov", "skew", "kurt", "zscore", "scale", "minmax_scale"), "statistics"),
    **dict.fromkeys(("nlargest", "nsmallest"), "top values"),
    "mode": "mode",
    "info": "summary",
    "memory_usage": "size",
    "size": "size",
    "qcut": "bin edges",
}
CROSS_ROW: dict[str, tuple[str, str]] = {
    **{method: statistic(name) for method, name in _STATISTICS.items()},
    **dict.fromkeys(("dropna", "drop_duplicates", "query", "head", "tail", "explode", "melt", "stack"), DROPS_ROWS),
    **dict.fromkeys(
        (
            *("shift", "diff", "pct_change", "rolling", "expanding", "ewm", "resample", "roll", "rank", "duplicated"),
            *("cumsum", "cumprod", "cummax", "cummin", "ffill", "bfill", "interpolate", "sort_values", "argsort"),
        ),
        READS_OTHER_ROWS,
    ),
    "sample": RANDOM,
}
