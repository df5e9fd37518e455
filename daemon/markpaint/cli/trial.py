"""A smoke test of an installed model, since the project has run most of them only on synthetic weights."""

import numpy as np
import skimage
from PIL import Image

from markpaint.imaging.geometry import dilate_mask
from markpaint.imaging.sample_text import stamp_text
from markpaint_client import Client, MarkpaintError
from markpaint_client.pictures import binarize_mask

_MAX_FILL_RMSE = 0.12
"""On [0, 1]. MAE's fill has an RMSE of about 0.04, and plain grey 0.3."""
_MIN_PULL = 0.02


def run_smoke_test(name: str) -> tuple[bool, str]:
    """Return whether the model inpaints a known image plausibly and yields to a short attack, and a summary."""
    image = Image.fromarray(skimage.data.coffee()).crop((344, 0, 600, 256))
    inpaint_mask = dilate_mask(binarize_mask(np.asarray(stamp_text(image, "mark", 36, (180, 60))[1])), 2)
    try:
        fill = Client().inpaint(image, inpaint_mask, models=name).pixels
        report = (
            Client()
            .protect(image, inpaint_mask, "blue", models=name, method="exact", strength="strong", steps=5)
            .report
        )
    except MarkpaintError as error:
        return False, str(error)
    rmse = float(np.sqrt(np.square((fill[inpaint_mask] - np.asarray(image, float)[inpaint_mask]) / 255).mean()))
    pull = report["removers"][0]["pull"]
    is_plausible, is_steerable = rmse < _MAX_FILL_RMSE, pull > _MIN_PULL
    return is_plausible and is_steerable, (
        f"its fill is {'plausible' if is_plausible else 'NOT plausible'} (RMSE {rmse:.2f});"
        f" a short protection {'moves' if is_steerable else 'does NOT move'} it (pull {pull:.2f})"
    )
