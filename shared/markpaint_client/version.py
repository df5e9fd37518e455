"""The release that the client and the daemon belong to."""

__version__ = "0.1.0"
