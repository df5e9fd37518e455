"""The part of the benchmarks that run_count inside GIMP."""

import json
import sys
import time
from pathlib import Path
from unittest import mock

from cases import QUICK_OPTIONS
from gimp_api import Babl, Gegl, Gimp, load_image, protect_image, read_pixels, select_box


def _time_gimp(image):
    """Read the layer, write it to its shadow, and merge that: the least that a filter plug-in does."""
    copy = image.duplicate()
    Gimp.Selection.none(copy)
    layer = copy.get_layers()[-1]
    bounds = Gegl.Rectangle.new(0, 0, layer.get_width(), layer.get_height())
    start = time.perf_counter()
    shadow = layer.get_shadow_buffer()
    shadow.set(bounds, Babl.get_name(layer.get_format()), read_pixels(layer))
    shadow.flush()
    layer.merge_shadow(True)
    seconds = time.perf_counter() - start
    copy.delete()
    return seconds


def _time_plugin(image):
    """The installed plug-in's code, run here: reading, choosing the source, its end of the pipes, and the new layer."""
    import protection
    from gimp3_document import Document

    import editor_link as link

    bridge, wait_seconds = link.Bridge(), []
    # Let the bridge load, or it would share the core with what is being timed.
    time.sleep(1)
    run = bridge.run

    def run_timed(*arguments):
        wall_start, cpu_start = time.perf_counter(), time.process_time()
        result = run(*arguments)
        wait_seconds.append(time.perf_counter() - wall_start - (time.process_time() - cpu_start))
        return result

    settings = {"target": "original", "keep-out": "", "options": QUICK_OPTIONS, "output": None}
    with mock.patch.object(link, "Bridge", return_value=bridge), mock.patch.object(bridge, "run", run_timed):
        start = time.perf_counter()
        document = Document(image, image.get_layers()[-1:])
        request, result = protection.run_protection(document, settings, lambda *_: None, [])
        layer = protection.keep_result(document, request, result)
        seconds = time.perf_counter() - start
    image.remove_layer(layer)
    return seconds - sum(wait_seconds)


def _time_round_trip(image):
    start = time.perf_counter()
    layer, response = protect_image(image, image.get_layers()[-1:], **QUICK_OPTIONS)
    seconds = time.perf_counter() - start
    assert layer, response
    image.remove_layer(layer)
    return seconds - response["report"]["seconds"]


def time_overhead(directory, corners, run_count):
    sys.path.insert(0, str(Path(Gimp.directory(), "plug-ins", "markpaint-protect")))
    left, top, right, bottom = corners
    image = load_image(Path(directory, "photo.png"))
    image.undo_disable()
    image.get_layers()[0].add_alpha()
    select_box(image, (left, top, right - left, bottom - top))
    # The first job loads the model.
    _time_round_trip(image)

    def measure_times():
        return [(_time_gimp(image), _time_plugin(image), _time_round_trip(image)) for _ in range(run_count)]

    times = {"8-bit RGBA": measure_times()}
    tint = Gimp.Layer.new(image, "Tint", 600, 300, Gimp.ImageType.RGBA_IMAGE, 10, Gimp.LayerMode.NORMAL)
    tint.fill(Gimp.FillType.WHITE)
    tint.set_offsets(left - 100, top - 100)
    image.insert_layer(tint, None, 0)
    times["8-bit RGBA, two layers"] = measure_times()
    image.remove_layer(tint)
    image.convert_precision(Gimp.Precision.U16_NON_LINEAR)
    times["16-bit RGBA"] = measure_times()
    Path(directory, "times.json").write_text(json.dumps(times))


def time_job(photo, boxes, options, output_path):
    """For benchmarks/speed.py."""
    image = load_image(photo)
    for box in boxes:
        image.select_rectangle(Gimp.ChannelOps.ADD, *box)
    start = time.perf_counter()
    layer, response = protect_image(image, image.get_layers(), **options)
    Path(output_path).write_text(str(time.perf_counter() - start))
    assert layer, response
