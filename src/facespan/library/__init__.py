"""A library of photos that is sorted by person. docs/library.md is its manual."""
