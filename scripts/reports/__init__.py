"""The verdict of `verify`, as JSON, text, a page and JUnit."""
