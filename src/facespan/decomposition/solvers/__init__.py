"""The NMF solver core: plain functions of arrays, shared by every factorisation."""
