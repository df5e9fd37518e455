"""The daemon's client and wire types. This package never imports torch; see docs/python.md."""

from markpaint_client.client import Client, connect
from markpaint_client.encoding import Encoding
from markpaint_client.errors import CancelledError, InputError, MarkpaintError
from markpaint_client.options import Options
from markpaint_client.pictures import Picture
from markpaint_client.results import Progress, Report, Result
from markpaint_client.version import __version__

__all__ = [
    "CancelledError",
    "Client",
    "Encoding",
    "InputError",
    "MarkpaintError",
    "Options",
    "Picture",
    "Progress",
    "Report",
    "Result",
    "__version__",
    "connect",
]
