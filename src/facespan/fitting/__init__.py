"""Calibrating a network: the code behind `calibrate`, and behind the shipped calibrations."""
