"""The embedding networks, one module for each."""
