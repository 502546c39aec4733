"""Rewrites a forest as QuickScorer bitmasks."""
