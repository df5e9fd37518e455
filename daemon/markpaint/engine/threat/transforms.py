"""What happens to an image between its publication and the remover."""

from dataclasses import dataclass

import torch
from torch import Tensor

from markpaint.engine.ops.filters import gaussian_blur
from markpaint.engine.ops.jpeg import simulate_jpeg
from markpaint.engine.ops.resample import resample
from markpaint.engine.ops.tensors import to_pixels, to_tensor
from markpaint.imaging.geometry import Box
from markpaint.imaging.lossy import round_trip
from markpaint_client.encoding import Encoding
from markpaint_client.pictures import Picture


def apply_encoding(rgb: Tensor, encoding: Encoding | None) -> Tensor:
    """Round-trip (N, 3, H, W) images through the real codec, or through simulated JPEG if they need a gradient."""
    if encoding is None:
        return rgb
    if not rgb.requires_grad:
        decoded = (round_trip(Picture(pixels), encoding).pixels for pixels in to_pixels(rgb))
        return torch.cat([to_tensor(pixels, rgb.device) for pixels in decoded])
    # WebP discards about the same detail as JPEG, so it takes that gradient; on a GPU, those values too.
    simulated = simulate_jpeg(rgb, encoding)
    if encoding.format == "JPEG" or not rgb.is_cpu:
        return simulated
    return apply_encoding(rgb.detach(), encoding) + (simulated - simulated.detach())


@dataclass(frozen=True)
class ImageTransform:
    """The default is the identity: the remover gets the delivered file."""

    encoding: Encoding | None = None
    scale: float = 1
    blur: float = 0
    """Sigma, in pixels."""
    brightness: float = 0
    contrast: float = 1
    to_srgb: bool = False
    """Convert to sRGB and flatten alpha, as a site does. Otherwise the remover reads the stored values."""
    trim: tuple[int, int, int, int] = (0, 0, 0, 0)
    """Pixels cropped off the left, top, right and bottom. They shift the input of a pipeline that does not crop."""

    def __str__(self) -> str:
        parts = [
            "trimmed" * any(self.trim),
            f"scale {self.scale:.2f}" * (self.scale != 1),
            f"blur {self.blur:.1f}" * (self.blur != 0),
            f"brightness {self.brightness:+.2f}" * (self.brightness != 0),
            f"contrast {self.contrast:.2f}" * (self.contrast != 1),
            str(self.encoding or ""),
        ]
        return ", ".join(filter(None, parts)) or "as delivered"

    def adjust_tone(self, rgb: Tensor) -> Tensor:
        if (self.brightness, self.contrast) == (0, 1):
            return rgb
        return torch.clamp((rgb - 0.5) * self.contrast + 0.5 + self.brightness, 0, 1)

    def apply(self, rgb: Tensor) -> Tensor:
        """Transform (N, 3, H, W) images. Rescaled ones return to their size, so that coordinates stay valid."""
        frame = Box.from_shape(rgb.shape[-2:])
        scaled_frame = frame.scale_size(self.scale)
        rgb = resample(gaussian_blur(rgb, self.blur) if self.blur else rgb, frame, scaled_frame)
        return resample(apply_encoding(self.adjust_tone(rgb), self.encoding), scaled_frame, frame)
