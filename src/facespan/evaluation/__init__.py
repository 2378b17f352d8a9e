"""Experiments and score files: running a protocol on a method, and summing up the claims."""
