"""Draw docs/images/verdicts.jpg: MAE's fills as a protection is turned up, with the scores and verdict of each."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from skimage import data

from markpaint.engine.evaluation.metrics import Metrics
from markpaint.engine.ops.tensors import to_tensor
from markpaint.imaging.geometry import Box, dilate_mask
from markpaint.imaging.sample_text import stamp_text
from markpaint_client import connect
from markpaint_client.pictures import binarize_mask
from markpaint_client.results import VERDICTS
from tests.reference import remover as reference_remover

_BLEND_FRACTIONS = (0, 0.2, 0.35, 0.5, 1)
_CELL = (250, 110)


def main() -> None:
    sheet = Image.new("RGB", (_CELL[0] * len(_BLEND_FRACTIONS), _CELL[1] * 4), "white")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(13)
    # Both photos are CC0: Rachel Michetti's and Stefan van der Walt's.
    for row, photo in enumerate((data.coffee(), data.chelsea())):
        centre = photo.shape[1] // 2, photo.shape[0] * 3 // 4
        image, mask = stamp_text(Image.fromarray(photo), "markpaint", 36, centre)
        protected = connect().protect(image, mask, models="mae", strength="normal", steps=50).image
        selection = binarize_mask(np.asarray(mask))
        watermark_box, box_mask = Box.from_mask(selection), np.zeros_like(selection)
        box_mask[watermark_box.expand(7).slices] = True
        for mask_index, inpaint_mask in enumerate((dilate_mask(selection, 5), box_mask)):
            fills = [
                reference_remover.remove_watermark(Image.blend(image, protected, fraction), inpaint_mask, None)
                for fraction in _BLEND_FRACTIONS
            ]
            for column, fill in enumerate(fills):
                arrays = (fill, fills[0], np.asarray(image), selection, inpaint_mask)
                fills_tensor, control, target, watermark_weights, inpaint_weights = (
                    to_tensor(array[watermark_box.slices], torch.device("cpu")) for array in arrays
                )
                metrics = Metrics(fills_tensor, control, target, watermark_weights, inpaint_weights)
                left, top = column * _CELL[0], (2 * row + mask_index) * _CELL[1]
                cell_box = Box(-123, -45, 123, 45).translate(*centre)
                sheet.paste(Image.fromarray((fill[cell_box.slices] * 255).round().astype(np.uint8)), (left, top))
                verdict = VERDICTS[metrics.verdict_index]
                caption = f"{verdict}: scar {metrics.scar.item():.2f}, likeness {metrics.likeness.item():.2f}"
                draw.text((left, top + 92), caption, "black", font)
    sheet.save(Path(__file__).parents[1] / "docs" / "images" / "verdicts.jpg", quality=88)


if __name__ == "__main__":
    main()
