"""Reads and writes CSV and Parquet, one batch of rows at a time. It imports neither pandas nor the compiler."""
