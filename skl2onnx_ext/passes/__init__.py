"""Pure functions that move everything ahead of the trees into their tests."""
