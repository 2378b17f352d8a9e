"""Readers of what users bring: photos, data sets, lists and video."""
