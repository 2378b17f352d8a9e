"""Turning the rates that a user states into thresholds."""
