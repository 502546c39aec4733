"""Drives one export: from a request to a `ModelProto` that loads."""
