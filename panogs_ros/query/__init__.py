"""Answers questions about a map."""
