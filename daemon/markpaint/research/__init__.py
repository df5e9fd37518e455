"""Reproductions of the two papers. Only `markpaint reproduce` imports this package."""
