"""The settings that a batch applies to each image."""

import hashlib
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from PIL import Image

from markpaint.batch.inputs import MaskSource
from markpaint.stamping.stamp import Watermark
from markpaint_client import Encoding, InputError, Options
from markpaint_client.request import Target
from markpaint_client.sites import Site


@dataclass(frozen=True, eq=False)
class LogoSearch:
    """The images already carry `artwork`, at unknown positions."""

    artwork: Image.Image


@dataclass(frozen=True, eq=False)
class BatchConfig:
    watermark: Watermark | MaskSource | LogoSearch
    """What to stamp, or how to locate the watermark that the images already carry."""
    site: Site
    encoding: Encoding
    options: Options
    target: Target = "original"
    keep_out: MaskSource | None = None
    keep_gps: bool = False
    keep_personal: bool = False
    accepts_old_defaults: bool = True
    """False if `auto` was requested explicitly. Otherwise format 1 outputs with the former defaults are up to date."""

    def find_mask_paths(self, name: str) -> tuple[Path | None, Path | None]:
        """Return the watermark mask and the keep-out mask of the input `name`, where they are files."""
        mask_path = None
        if isinstance(self.watermark, MaskSource) and (mask_path := self.watermark.find_mask(name)) is None:
            raise InputError(f"There is no mask for {name} in {self.watermark.path}.")
        return mask_path, self.keep_out.find_mask(name) if self.keep_out else None

    def to_settings(self) -> dict[str, Any]:
        """Return, as JSON, the fields that determine an output's bytes or verdict. Masks are hashed per image."""
        watermark, target, watermark_settings = self.watermark, self.target, None
        if not isinstance(watermark, MaskSource):
            layout = asdict(watermark.layout) if isinstance(watermark, Watermark) else {"find": True}
            watermark_settings = {
                "artwork": _hash_pixels(watermark.artwork.size, watermark.artwork.tobytes()),
                **layout,
            }
        return {name: value for name, value in asdict(self.options).items() if name != "device"} | {
            "mark": watermark_settings,
            "limits": asdict(self.site),
            "encoding": asdict(self.encoding),
            "target": target if isinstance(target, str) else _hash_pixels(target.size, target.pixels.tobytes()),
            "keep_gps": self.keep_gps,
            **({"keep_personal": True} if self.keep_personal else {}),
        }


def _hash_pixels(size: tuple[int, int], pixels: bytes) -> str:
    return hashlib.sha256(str(size).encode() + pixels).hexdigest()
