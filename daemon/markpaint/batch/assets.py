"""The private images stored with an output's record, for the contact sheet and for `verify --batch`."""

import io

import numpy as np
from PIL import Image

from markpaint.imaging.colour import to_srgb
from markpaint.imaging.geometry import Box
from markpaint.imaging.lossy import round_trip
from markpaint_client import Picture, Result
from markpaint_client.pictures import binarize_mask
from markpaint_client.request import Request

MASK_ASSET, TARGET_ASSET = "mask.png", "target.png"
CONTROL_ASSET = "control.png"
"""The marked but unprotected image, after the output's encoding, over the box in which it differs from the output."""
FILL_KINDS = ("unprotected", "protected")
_FILL_QUALITY = 90


def get_fill_asset_name(remover_name: str, kind: str) -> str:
    return f"{remover_name}-{kind}.jpg"


def _encode(image: Image.Image, format: str) -> bytes:
    file = io.BytesIO()
    image.save(file, format, quality=_FILL_QUALITY, compress_level=1)
    return file.getvalue()


def create_assets(request: Request, delivered: Picture, result: Result) -> tuple[dict[str, bytes], Box]:
    """Return the encoded assets by name, and the control asset's box. `delivered` is the decoded output file."""
    control, selection = round_trip(request.picture, request.encoding).pixels, binarize_mask(request.mask)
    control_box = Box.from_mask(np.any(control != delivered.pixels, axis=2) | selection)
    assets = {
        MASK_ASSET: _encode(Image.fromarray(selection), "PNG"),
        CONTROL_ASSET: _encode(Image.fromarray(control[control_box.slices]), "PNG"),
    }
    if isinstance(request.target, Picture):
        assets[TARGET_ASSET] = _encode(to_srgb(request.target).to_image(), "PNG")
    for key, pixels in result.previews.items():
        remover_name, _, kind = key.rpartition("/")
        if kind in FILL_KINDS:
            assets[get_fill_asset_name(remover_name, kind)] = _encode(Image.fromarray(pixels), "JPEG")
    return assets, control_box
