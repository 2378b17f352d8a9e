"""Estimators that score features against enrolled clients."""
