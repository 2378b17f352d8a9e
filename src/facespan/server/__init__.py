"""The HTTP API and the page: they parse, call and present."""
