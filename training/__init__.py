"""Derives the calibrations and the priors that ship in the package."""
