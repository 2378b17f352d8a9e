"""The gallery file: one SQLite database. docs/gallery.md describes its format."""
