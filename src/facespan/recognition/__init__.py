"""Scoring faces against people: encoders, calibration, clustering and tracking."""
