"""The command `diff`: what changes for the callers of a file that another replaces."""
