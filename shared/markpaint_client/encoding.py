"""The lossy encodings that images are saved and published in."""

from dataclasses import dataclass
from typing import Any

from markpaint_client.errors import InputError

LONGEST_SIDE = {"JPEG": 65_500, "WEBP": 16_383}
"""Each lossy format's maximum width and height, in pixels."""


@dataclass(frozen=True)
class Encoding:
    """A lossy file format with its settings. Where an `Encoding | None` is expected, None means lossless."""

    format: str
    """JPEG or WEBP. Their file extensions, in any letter case, are normalised to these."""
    quality: int
    subsampling: str = "4:2:0"

    def __post_init__(self) -> None:
        format = str(self.format).strip(". ").upper().replace("JPG", "JPEG")
        if format not in LONGEST_SIDE:
            raise InputError(f"The encoding's format must be JPEG or WEBP, not {self.format!r}.")
        object.__setattr__(self, "format", format)
        if type(self.quality) is not int or not 1 <= self.quality <= 100:
            raise InputError(f"The quality must be an integer from 1 to 100, not {self.quality!r}.")
        if self.subsampling not in ("4:4:4", "4:2:2", "4:2:0"):
            raise InputError(f"The subsampling must be 4:4:4, 4:2:2 or 4:2:0, not {self.subsampling!r}.")

    def __str__(self) -> str:
        return f"{'JPEG' if self.format == 'JPEG' else 'WebP'} {self.quality}"

    @property
    def save_options(self) -> dict[str, Any]:
        """The arguments of Pillow's `Image.save` that reproduce the pixels which the daemon evaluates."""
        return {"format": self.format, "quality": self.quality, "subsampling": self.subsampling}
