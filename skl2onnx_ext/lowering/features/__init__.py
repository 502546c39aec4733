"""Emits the columns and features that trees and other estimators read."""
