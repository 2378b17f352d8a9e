"""The demo, and the reproductions of the two papers."""
