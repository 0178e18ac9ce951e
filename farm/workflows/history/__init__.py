"""Comparing a night with history, and listing and accepting what that finds."""
