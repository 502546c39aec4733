"""Spark ML pipelines. Each stage becomes operations on columns, which the trees fold into their splits."""
