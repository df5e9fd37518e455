"""What the tests of both editors and of the bridge share."""

import json
import threading
from contextlib import contextmanager
from http.server import ThreadingHTTPServer

import pytest
from PIL import ExifTags, Image, JpegImagePlugin

from markpaint.imaging.lossy import get_jpeg_tables
from markpaint_client import Client
from markpaint_client.sites import find_site
from tests.support import markpaint

QUICK_OPTIONS = {"models": "mae", "method": "exact", "strength": "normal", "steps": 1}
AUTHOR = "Zoë Example"


def get_current_job():
    return (Client().status() or {}).get("job")


@contextmanager
def serve_http(handler):
    """The URL of a local server."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def assert_instagram_export(path, original, mask, report, target="original"):
    """The file has the site's encoding and the credit, and `markpaint verify` gives the verdict of `report`."""
    with Image.open(path) as exported:
        assert isinstance(exported, JpegImagePlugin.JpegImageFile)
        assert list(exported.quantization.values()) == get_jpeg_tables(find_site("instagram").encoding.quality)
        assert exported.getexif()[ExifTags.Base.Artist].encode("latin-1").decode() == AUTHOR
    original_path, mask_path = path.with_name("original.png"), path.with_name("mask.png")
    Image.fromarray(original).save(original_path)
    Image.fromarray(mask).save(mask_path)
    arguments = "--original", original_path, "--mask", mask_path, "--models", "mae", "--method", "exact", "--json"
    verified = json.loads(markpaint("verify", path, "--target", target, *arguments).stdout)
    assert (verified["protected"], verified["verdict"]) == (report["protected"], report["verdict"])
    assert verified["removers"][0]["pull"] == pytest.approx(report["removers"][0]["pull"], abs=0.01)
