"""The images that the benchmarks run on."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from skimage import data as sample_data

from markpaint.imaging.sample_text import stamp_text
from markpaint_client.pictures import Pixels, binarize_mask

KODAK_TUNING_SET = ("kodim03", "kodim05", "kodim15", "kodim21")
_FRAME_TUNING_SET = ("kodim01", "kodim07", "kodim09", "kodim13", "kodim17")
PLACES_TUNING_COUNT = 5
"""The first so many of places16, by name. No figure comes from an image that the methods were tuned on."""
COLOURS = ("#ff0000", "#00ff00", "#0000ff")
_TEXTS = ("© markpaint", "PROOF 2027", "do not copy", "© North Light")


@dataclass(frozen=True, eq=False)
class Case:
    name: str
    image: Image.Image
    mask: Pixels
    target: str = "original"

    @property
    def selection(self) -> Pixels:
        return binarize_mask(self.mask)

    @property
    def target_pixels(self) -> Pixels:
        """(H, W, 3) on [0, 1]."""
        image = self.image if self.target == "original" else Image.new("RGB", self.image.size, self.target)
        return np.asarray(image, np.float32) / 255


def _stamp_logo(photo: Image.Image, size: int, centre: tuple[float, float]) -> tuple[Image.Image, Image.Image]:
    """An orange ring around a blue triangle, of radius `size`."""
    layer = Image.new("RGBA", photo.size)
    draw = ImageDraw.Draw(layer)
    draw.circle(centre, size, outline="#f07818", width=size // 4)
    draw.regular_polygon((*centre, 0.6 * size), 3, fill="#1860d0")
    return Image.alpha_composite(photo.convert("RGBA"), layer).convert("RGB"), layer.getchannel("A")


def create_case(
    name: str,
    photo: Image.Image,
    long_side: int,
    position: str,
    index: int,
    kind: str = "strokes",
    target: str = "original",
) -> Case:
    """The photo at this size with a watermark in the `middle` or a `corner`.

    `kind` is `logo`, or white text of a nineteenth of `long_side`, selected by its `strokes` or its `box`.
    """
    width, height = (round(side * long_side / max(photo.size)) for side in photo.size)
    photo, size = photo.convert("RGB").resize((width, height), Image.Resampling.LANCZOS), long_side // 19
    inset = long_side / 32 + size * (kind == "logo")
    point, anchor = ((width / 2, height / 2), "mm") if position == "middle" else ((width - inset, height - inset), "rd")
    if kind == "logo":
        image, mask = _stamp_logo(photo, size, point)
    else:
        image, mask = stamp_text(photo, _TEXTS[index % len(_TEXTS)], size, point, anchor)
    if kind == "box":
        mask.paste(255, mask.getbbox())
    return Case(f"{name} {long_side} px {position} {kind}", image, np.asarray(mask), target)


def list_kodak_paths(data: Path) -> list[Path]:
    return [path for path in sorted((data / "kodak").glob("*.png")) if path.stem not in KODAK_TUNING_SET]


def list_watermark_cases(data: Path) -> list[Case]:
    """Three photos of Kodak, five of BSDS500 and two of scikit-image, in varying sizes and with varying watermarks."""
    paths = [path for path in list_kodak_paths(data) if path.stem not in _FRAME_TUNING_SET]
    paths += sorted((data / "bsds500").glob("*.jpg"))[::100]
    photos: dict[str, Image.Image] = {path.stem: Image.open(path) for path in paths}
    photos |= {"rocket": Image.fromarray(sample_data.rocket()), "astronaut": Image.fromarray(sample_data.astronaut())}
    variants = zip(
        cycle((1080, 768)), cycle(("middle", "middle", "corner", "corner")), cycle(("strokes", "box", "logo"))
    )
    return [
        create_case(name, photo, long_side, position, index, kind)
        for index, ((name, photo), (long_side, position, kind)) in enumerate(
            zip(photos.items(), variants, strict=False)
        )
    ]


def list_places_cases(data: Path) -> Iterator[Case]:
    """Every image of the paper at its 256 px, cycling through its three masks and three colours."""
    paths = sorted(path for path in (data / "places16").rglob("*") if path.suffix.lower() in (".jpg", ".png"))
    mask_paths = [path for path in paths if "mask" in path.relative_to(data).as_posix()]
    for index, path in enumerate(path for path in paths if path not in mask_paths):
        mask = Image.open(mask_paths[index % 3]).convert("L").resize((256, 256), Image.Resampling.NEAREST)
        image = Image.open(path).convert("RGB").resize((256, 256), Image.Resampling.BILINEAR)
        yield Case(path.stem, image, np.asarray(mask), COLOURS[(index + index // 3) % 3])
