"""Held-out removal trials, their metrics, and the report."""
