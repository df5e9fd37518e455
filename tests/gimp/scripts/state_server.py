"""Runs beside GIMP's window: it opens an image, and reports its state whenever the test creates the file `request`."""

import hashlib
import json
import time
from pathlib import Path

from gimp_api import Gimp, load_image, read_pixels, select_box


def _describe_image(image):
    layers = image.get_layers()
    return {
        "layers": [layer.get_name() for layer in layers],
        "active": [layer.get_name() for layer in image.get_selected_layers()],
        "offsets": [list(layer.get_offsets()[1:]) for layer in layers],
        "artwork": hashlib.sha256(read_pixels(layers[-1])).hexdigest(),
        "top": hashlib.sha256(read_pixels(layers[0])).hexdigest(),
        "selection": hashlib.sha256(read_pixels(image.get_selection())).hexdigest(),
        "dirty": image.is_dirty(),
        "image_count": len(Gimp.get_images()),
    }


def serve_state(directory, image_path, selection_xywh):
    image = load_image(image_path)
    image.undo_disable()
    select_box(image, selection_xywh)
    image.undo_enable()
    Gimp.Display.new(image)
    image.clean_all()
    request = Path(directory, "request")
    while True:
        if request.exists():
            Path(directory, "response").write_text(json.dumps(_describe_image(image)))
            request.unlink()
        time.sleep(0.05)
