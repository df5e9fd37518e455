"""Accuracy of `--find`: IoU with the true mask on stamped, resized and recompressed photos, and false positives.

The detector's thresholds were chosen on the first 300 BSDS500 photos, which the default range excludes.
"""

import argparse
import io
import time
from pathlib import Path
from random import Random
from statistics import median

import cv2
import numpy as np
from PIL import Image, ImageDraw

from markpaint.stamping.finding import find_watermark
from markpaint.stamping.stamp import Layout, Watermark, apply_watermark
from markpaint.stamping.text import render_text
from markpaint_client import InputError, Picture
from markpaint_client.pictures import Pixels

_STAMPED_LONG_SIDE = 900
_MIN_IOU = 0.8


def _create_artworks() -> dict[str, Image.Image]:
    lettering = render_text("NORTH & CO").getchannel("A")
    plain_text, emblem, badge = (Image.new("RGBA", size) for size in (lettering.size, (600, 600), (900, 400)))
    plain_text.paste("white", mask=lettering)
    ImageDraw.Draw(emblem).ellipse((0, 0, 599, 599), outline="black", width=44)
    ImageDraw.Draw(emblem).line([(140, 420), (220, 170), (300, 380), (380, 170), (460, 420)], "black", 48, "curve")
    ImageDraw.Draw(badge).rounded_rectangle((0, 0, 899, 399), 90, "#c8281e")
    badge.alpha_composite(render_text("Studio 9"), (60, 120))
    return {"outlined text": render_text("Ann Lee Photo"), "white text": plain_text, "emblem": emblem, "badge": badge}


def _recompress(image: Image.Image, size: tuple[int, int], quality: int) -> Picture:
    file = io.BytesIO()
    image.resize(size, Image.Resampling.LANCZOS).save(file, "JPEG", quality=quality)
    return Picture(np.asarray(Image.open(file)))


def _find_or_none(picture: Picture, artwork: Image.Image) -> Pixels | None:
    try:
        return find_watermark(picture, artwork) > 127
    except InputError:
        return None


def _measure(path: Path, artwork: Image.Image) -> tuple[float, bool, float]:
    """Return the IoU, whether the unmarked photo gave a match, and the CPU seconds of one search."""
    random, image = Random(path.name), Image.open(path).convert("RGB")
    scale = _STAMPED_LONG_SIDE / max(image.size)
    image = image.resize((round(image.width * scale), round(image.height * scale)), Image.Resampling.LANCZOS)
    position = (random.random(), random.random())
    layout = Layout("auto" if random.random() < 0.5 else position, random.uniform(0.15, 0.45), random.uniform(0.3, 1))
    stamped = apply_watermark(Picture(np.asarray(image)), Watermark(artwork, layout), random.getrandbits(32))
    scale, quality = random.uniform(0.6, 1), random.randint(60, 90)
    size = round(image.width * scale), round(image.height * scale)
    expected = np.asarray(Image.fromarray(stamped.mask).resize(size, Image.Resampling.BILINEAR)) > 127
    start = time.process_time()
    mask = _find_or_none(_recompress(stamped.picture.to_image(), size, quality), artwork)
    seconds = time.process_time() - start
    iou = 0 if mask is None else (mask & expected).sum() / (mask | expected).sum()
    return float(iou), _find_or_none(_recompress(image, size, quality), artwork) is not None, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory that holds bsds500/")
    parser.add_argument("--start", type=int, default=300)
    parser.add_argument("--count", type=int, default=200)
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    paths = sorted((arguments.data / "bsds500").glob("*.jpg"))[arguments.start :][: arguments.count]
    artworks = _create_artworks()
    for index, (name, artwork) in enumerate(artworks.items()):
        ious, false_positives, seconds = zip(
            *(_measure(path, artwork) for path in paths[index :: len(artworks)]), strict=True
        )
        print(
            f"{name}: IoU >= {_MIN_IOU} on {sum(iou >= _MIN_IOU for iou in ious)} of {len(ious)}, "
            f"median {median(ious):.2f}, not found {ious.count(0)}, false positives {sum(false_positives)}, "
            f"{median(seconds):.2f} s"
        )


if __name__ == "__main__":
    main()
