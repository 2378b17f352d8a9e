"""The recognizer that needs no download: edge maps, their priors, and reranking."""
