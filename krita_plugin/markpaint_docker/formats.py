"""Krita's pixel layouts, as the bridge's frames."""

from __future__ import annotations

import tempfile
import zipfile
from functools import lru_cache
from pathlib import Path

from krita import InfoObject, Krita, Node

from . import editor_link as link
from .qt import QtGui

_DEPTHS = {"U8": "u8", "U16": "u16", "F16": "half", "F32": "float"}
_UNSUPPORTED_MODEL_NAMES = {"CMYKA": "CMYK", "LABA": "Lab", "XYZA": "XYZ", "YCbCrA": "YCbCr"}
_MAX_READ_BYTES = 2**31 - 64
"""Krita computes the size of a read in a 32-bit integer, and crashes on overflow."""


def is_supported(node: Node) -> bool:
    return node.colorModel() in ("RGBA", "GRAYA")


def require_supported(node: Node, subject: str, menu_command: str) -> None:
    if not is_supported(node):
        model = _UNSUPPORTED_MODEL_NAMES.get(node.colorModel(), node.colorModel())
        raise link.LinkError(f"{subject} is {model}, but removers see RGB. Convert a copy to RGB with {menu_command}.")


@lru_cache(maxsize=16)
def _load_profile(model: str, depth: str, name: str) -> bytes:
    """Krita's API exposes only a profile's name, but a saved document embeds the profile."""
    document = Krita.instance().createDocument(1, 1, "profile", model, depth, name, 72.0)
    if document is None:
        raise link.LinkError(f"Krita cannot load the colour profile “{name}”; convert the image to another one.")
    try:
        document.setBatchmode(True)
        with tempfile.TemporaryDirectory(prefix="markpaint-") as directory:
            path = Path(directory, "profile.kra")
            document.exportImage(str(path), InfoObject())
            with zipfile.ZipFile(path) as archive:
                return archive.read("profile/annotations/icc")
    except (OSError, KeyError, zipfile.BadZipFile) as error:
        raise link.LinkError(f"Cannot read the colour profile “{name}”: {error}.") from error
    finally:
        document.close()


def read_projection(node: Node, box: link.Box) -> link.Frame:
    """What a layer or group renders in `box`, in its own depth and profile."""
    model, depth = node.colorModel(), node.colorDepth()
    channels = "YA" if model == "GRAYA" else "BGRA" if depth.startswith("U") else "RGBA"
    if box.area * len(channels) * link.SAMPLE_BYTES[_DEPTHS[depth]] > _MAX_READ_BYTES:
        raise link.LinkError("Krita cannot give a plug-in more than 2 GB of pixels; protect a smaller or 8-bit copy.")
    data = node.projectionPixelData(*box.xywh)
    # A memoryview avoids copying the image.
    view = memoryview(data) if len(data) else b""
    return link.Frame(view, box, channels, _DEPTHS[depth], _load_profile(model, depth, node.colorProfile()))


def create_pixmap(frame: link.Frame) -> QtGui.QPixmap:
    """`frame` is 8-bit RGB."""
    data, (width, height) = bytes(frame.data), frame.box.size
    image = QtGui.QImage(data, width, height, 3 * width, QtGui.QImage.Format.Format_RGB888)
    # The conversion copies the pixels, which `image` only borrows from `data`.
    return QtGui.QPixmap.fromImage(image.convertToFormat(QtGui.QImage.Format.Format_RGB32))
