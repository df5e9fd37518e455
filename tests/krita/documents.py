"""Pixels in Krita's layouts, and documents made of them."""

import numpy as np

from tests.support import create_marked_photo, wait_until

SRGB, LINEAR, ADOBE = "sRGB-elle-V2-srgbtrc.icc", "sRGB-elle-V2-g10.icc", "ClayRGB-elle-V2-g22.icc"
GREY, LINEAR_GREY = "Gray-D50-elle-V2-srgbtrc.icc", "Gray-D50-elle-V2-g10.icc"
SRGB_U8 = "RGBA", "U8", SRGB
_DTYPES = {"U8": np.uint8, "U16": np.uint16, "F16": np.float16, "F32": np.float32}
PHOTO, MASK = (np.asarray(image) for image in create_marked_photo())
SIZE = PHOTO.shape[1::-1]
CANVAS = (0, 0, *SIZE)
ORIGINAL_LAYERS = ["Background", "art"]


def _swap_red_and_blue(pixels, model, depth):
    return pixels[..., [2, 1, 0, 3]] if model == "RGBA" and depth.startswith("U") else pixels


def encode_pixels(rgb, colour_space=SRGB_U8, alpha=1.0):
    """The bytes of a layer that shows the 8-bit sRGB array `rgb`."""
    model, depth, profile = colour_space
    values = rgb / 255
    if model == "GRAYA":
        values = values.mean(2, keepdims=True)
    if "g10" in profile:
        values = np.where(values <= 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)
    values = np.dstack([values, np.broadcast_to(alpha, values.shape[:2])])
    if depth.startswith("U"):
        values = np.rint(values * np.iinfo(_DTYPES[depth]).max)
    return _swap_red_and_blue(values, model, depth).astype(_DTYPES[depth]).tobytes()


def encode_fill(xywh, colour):
    return encode_pixels(np.full((xywh[3], xywh[2], 3), colour))


def read_array(krita, layer_name=None):
    """(height, width, channels) in the order RGBA or YA."""
    data, (width, height), model, depth = krita.read_pixels(layer_name)
    return _swap_red_and_blue(np.frombuffer(data, _DTYPES[depth]).reshape(height, width, -1), model, depth)


def get_layer_name(state):
    """The name that the result in the panel state `state` must give its layer."""
    return "Protected (mae)" if state["report"]["protected"] else "Not protected (mae)"


def activate_layer(krita, name):
    wait_until(lambda: krita.activate_layer(name))


def select_mask(krita, mask):
    krita.set_selection((0, 0, *mask.shape[::-1]), mask.astype(np.uint8).tobytes())


def open_photo(krita, colour_space=SRGB_U8, alpha=1.0, name="photo", photo=PHOTO, mask=MASK):
    """A document with the active layer `art`, and the mark selected."""
    size = photo.shape[1::-1]
    krita.create_document(name, size, colour_space)
    krita.add_layer("art", (0, 0, *size), encode_pixels(photo, colour_space, alpha))
    if mask is not None:
        select_mask(krita, mask)
    activate_layer(krita, "art")
