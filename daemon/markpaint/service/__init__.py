"""The daemon. Only its worker process imports torch."""
