"""One job, validated the same way in the client, in the daemon and in process."""

from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from PIL import ImageColor

from markpaint_client.encoding import LONGEST_SIDE, Encoding
from markpaint_client.errors import InputError
from markpaint_client.messages import Message, convert_picture_to_frames, read_picture_frames
from markpaint_client.options import Options
from markpaint_client.pictures import MASK_THRESHOLD, MIN_SIDE, Picture, Pixels, binarize_mask
from markpaint_client.sites import find_site

JOB_TYPES = ("protect", "verify", "inpaint")
_INVERTED_FRACTION = 0.5
Target = str | Picture
"""What a remover should draw: `original`, a colour such as `#ff0000`, or an image."""


def parse_colour(text: str) -> tuple[int, ...]:
    """(red, green, blue) on [0, 255], from a CSS colour, hexadecimal digits without "#", or "R,G,B"."""
    compact = "".join(text.split())
    for candidate in (compact, f"#{compact}", f"rgb({compact})"):
        with suppress(ValueError):
            if max(rgb := ImageColor.getrgb(candidate)[:3]) <= 255:
                return rgb
    raise InputError(f"The target {text!r} is not 'original', a colour such as #ff0000, or an image.")


def validate_mask(mask: Pixels, name: str, sizes: list[tuple[int, int]]) -> None:
    """`sizes` are the accepted (width, height) pairs; the error names the first."""
    if mask.ndim != 2 or mask.dtype != np.uint8:
        raise InputError(f"The {name} must be a 2-D uint8 array, not {mask.dtype} of shape {mask.shape}.")
    if mask.shape[::-1] not in sizes:
        (height, width), (image_width, image_height) = mask.shape, sizes[0]
        raise InputError(f"The {name} is {width} x {height}, but the image is {image_width} x {image_height}.")


def _check_not_inverted(mask: Pixels) -> None:
    """A watermark can cover most of an image, or most of its border, but only a background covers most of both."""
    border = np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]])
    if (
        binarize_mask(border).mean() > _INVERTED_FRACTION
        and (fraction := binarize_mask(mask).mean()) > _INVERTED_FRACTION
    ):
        raise InputError(
            f"The mask looks inverted: it selects {min(fraction, 0.99):.0%} of the image and most of its border. "
            "Select only the mark, white on black."
        )


def validate_encoding(picture: Picture, encoding: Encoding | None) -> None:
    if encoding is None:
        return
    format = encoding.format
    if max(picture.size) > LONGEST_SIDE[format]:
        raise InputError(f"{format} holds no side over {LONGEST_SIDE[format]} pixels; save as PNG or TIFF.")
    if format == "JPEG" and picture.has_alpha:
        raise InputError("JPEG cannot hold this image's transparency; save as PNG or WebP, or use --for.")


def create_empty_mask(picture: Picture) -> Pixels:
    return np.zeros(picture.pixels.shape[:2], np.uint8)


@dataclass(frozen=True, eq=False)
class Request:
    kind: str
    picture: Picture
    mask: Pixels
    """As `as_mask` returns it. For the option `anywhere` it is empty."""
    target: Target = "original"
    options: Options = field(default_factory=Options)
    encoding: Encoding | None = None
    """protect: how the result will be saved. verify: how the copy was saved."""
    keep_out: Pixels | None = None
    """protect: pixels that must not change."""
    original: Picture | None = None
    """verify: the image before protection."""

    def __post_init__(self) -> None:
        width, height = self.picture.size
        if min(width, height) < MIN_SIDE:
            raise InputError(f"The image is {width} x {height}; each side needs at least {MIN_SIDE} pixels.")
        if (self.original is None) == (self.kind == "verify"):
            raise InputError("An original goes with verify, and with verify only.")
        validate_mask(self.mask, "mask", [image.size for image in (self.original, self.picture) if image])
        if self.options.anywhere:
            if self.mask.any() or self.kind == "inpaint":
                raise InputError("The option anywhere is for protect and verify, and takes no selection.")
        elif self.mask.max() <= MASK_THRESHOLD:
            raise InputError("The selection is empty; paint the mark white in the mask.")
        if self.mask.min() > MASK_THRESHOLD:
            raise InputError("The selection covers the whole image; select only the mark.")
        _check_not_inverted(self.mask)
        if self.keep_out is not None:
            validate_mask(self.keep_out, "keep-out mask", [self.picture.size])
        if isinstance(self.target, str) and self.target != "original":
            parse_colour(self.target)
        if self.options.site:
            find_site(self.options.site)
        else:
            validate_encoding(self.picture, self.encoding)

    def to_message(self, job_id: str) -> Message:
        body: dict[str, Any] = {"options": asdict(self.options), "encoding": self.encoding and asdict(self.encoding)}
        frames = convert_picture_to_frames("picture", self.picture) | {"mask": self.mask}
        if isinstance(self.target, str):
            body["target"] = self.target
        else:
            frames |= convert_picture_to_frames("target", self.target)
        if self.original:
            frames |= convert_picture_to_frames("original", self.original)
        if self.keep_out is not None:
            frames["keep_out"] = self.keep_out
        return Message(self.kind, job_id, body, frames)

    @classmethod
    def from_message(cls, message: Message) -> Request:
        body, frames = message.body, message.frames
        try:
            return cls(
                message.type,
                read_picture_frames(frames, "picture"),
                frames["mask"],
                read_picture_frames(frames, "target") if "target" in frames else str(body.get("target", "original")),
                Options.of(body.get("options", {})),
                Encoding(**body["encoding"]) if body.get("encoding") else None,
                frames.get("keep_out"),
                read_picture_frames(frames, "original") if "original" in frames else None,
            )
        except (KeyError, TypeError, AttributeError) as error:
            raise InputError(f"The request is malformed or incomplete: {error}.") from error
