"""Pretrained models: the registry, the download and the inference runtime."""
