"""Stored results as HTML, Markdown and JUnit."""
