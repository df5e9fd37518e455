"""Geometry, colour and image files, without torch."""
