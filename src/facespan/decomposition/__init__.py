"""Estimators that turn images into features: the NMF family and modular 2DPCA."""
