"""How well the 8-bit sRGB export of a deep, linear or wide-gamut GIMP document is protected.

    python -m benchmarks.gimp_colour [--method robust] [--steps N]

It needs the GIMP of .ci/install-gimp, root, and ViT-MAE. GIMP converts and exports; the daemon evaluates each file.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from skimage import data

from markpaint.imaging.sample_text import stamp_text
from markpaint_client import connect
from tests.gimp.editor import SCRIPTS, Gimp

DOCUMENTS = {
    "8-bit sRGB": ("U8_NON_LINEAR", None),
    "16-bit linear": ("U16_LINEAR", None),
    "16-bit AdobeRGB": ("U16_NON_LINEAR", "AdobeRGB1998"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--method", default="robust")
    parser.add_argument("--steps", type=int, default=0)
    settings = vars(parser.parse_args())
    client = connect()
    photo, text_mask = stamp_text(Image.fromarray(data.coffee()).resize((300, 200)), "markpaint", 28, (150, 140))
    left, top, right, bottom = text_mask.getbbox() or (0, 0, 0, 0)
    mask = np.zeros((200, 300), np.uint8)
    mask[top:bottom, left:right] = 255
    with tempfile.TemporaryDirectory() as directory:
        gimp = Gimp(Path(directory))
        gimp.install_plugin()
        photo.save(gimp.directory / "photo.png")
        xywh = left, top, right - left, bottom - top
        gimp.run_script(SCRIPTS / "cases.py", "export_documents", directory, DOCUMENTS, xywh, settings)
        print("| Document | Verdict | Trials held | Mean pull | PSNR |\n|---|---|---|---|---|")
        for name in DOCUMENTS:
            exported = Image.open(gimp.directory / f"{name}.png").convert("RGB")
            report = client.verify(np.asarray(exported), photo, mask, models="mae", method=settings["method"]).report
            remover, visibility = report["removers"][0], report["visibility"]
            assert visibility, "the export equals the original"
            held = f"{remover['held']} of {len(remover['trials'])}"
            print(f"| {name} | {remover['verdict']} | {held} | {remover['pull']:.3f} | {visibility['psnr']:.1f} dB |")


if __name__ == "__main__":
    main()
