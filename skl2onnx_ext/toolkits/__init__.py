"""One folder for each library that trains models, with all that the package knows about it."""
