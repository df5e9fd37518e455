"""The recipes in docs/export-step.md, run as they are printed."""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import ExifTags, Image

from markpaint_client import Client
from tests.files.tools import create_sample_pixels, run_main
from tests.support import ROOT, wait_until

pytestmark = [pytest.mark.skipif(sys.platform != "linux", reason="needs sh and Xvfb")]
RECIPES = dict(re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs" / "export-step.md").read_text(), re.DOTALL))
STEM = "Zoë's $(photo) 100%"
EXPORT_SCRIPT = """
dt.control.dispatch(function()
  dt.control.sleep(2000)
  dt.gui.selection({dt.database.import(os.getenv("PHOTO_PATH"))})
  dt.control.sleep(2000)
  dt.gui.action("lib/export/export", 0, "", "", 1)
end)
"""


@pytest.fixture
def photo_path(tmp_path, mae_weights):
    """A photo with a copyright. The preset `web` is too weak to protect it."""
    path, exif = tmp_path / "shoot" / f"{STEM}.jpg", Image.Exif()
    path.parent.mkdir()
    (tmp_path / "Pictures").mkdir()
    exif[ExifTags.Base.Copyright] = "Ann"
    Image.fromarray(create_sample_pixels(600, 400)).save(path, exif=exif)
    settings = "--text Ann --for 300 --method exact --steps 1 --strength subtle --models mae --save-preset web"
    assert run_main("protect", path, "--preview", "-o", tmp_path / "out.jpg", *settings.split()).returncode == 0
    return path


def assert_is_finished_file(path):
    with Image.open(path) as image:
        assert (image.size, image.getexif()[ExifTags.Base.Copyright]) == ((300, 200), "Ann")


def test_lightroom_recipe_processes_the_files_that_it_is_given(photo_path, recorded_jobs, tmp_path):
    paths = [photo_path, shutil.copy(photo_path, photo_path.with_stem("second"))]
    shutil.copy(photo_path, photo_path.with_stem("not exported"))
    # The shell prints the arguments, so that the command can run in this process with the stub inpainter.
    script = "markpaint() { printf '%s\\n' \"$@\"; }\n" + RECIPES["sh"]
    arguments = subprocess.check_output(["/bin/sh", "-c", script, "sh", *paths], env={"HOME": tmp_path}, text=True)
    assert run_main(*arguments.splitlines()).returncode == 3
    output_paths = sorted((tmp_path / "Pictures" / "Post").glob("*.jpg"))
    assert [path.stem for path in output_paths] == [STEM, "second"]
    assert_is_finished_file(output_paths[0])


@pytest.mark.skipif(not (shutil.which("darktable") and shutil.which("xvfb-run")), reason="needs darktable and Xvfb")
def test_darktable_recipe_exports_through_markpaint(photo_path, tmp_path):
    # Started here, the daemon keeps the real HOME, which has the model cache.
    Client().start()
    search_path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"HOME": str(tmp_path), "PATH": search_path, "PHOTO_PATH": str(photo_path)}
    (tmp_path / "luarc").write_text(RECIPES["lua"] + EXPORT_SCRIPT)
    settings = {"storage_name": "markpaint", "format_name": "tiff"}
    lines = [f"plugins/lighttable/export/{key}={value}" for key, value in settings.items()]
    (tmp_path / "darktablerc").write_text("\n".join([*lines, "performance_configuration_version_completed=99", ""]))
    command = ["xvfb-run", "-a", "darktable", "--configdir", tmp_path, "--disable-opencl", "-d", "lua"]
    output_path = tmp_path / "Pictures" / f"{STEM} NOT PROTECTED.jpg"
    with subprocess.Popen(command, env=environment, start_new_session=True) as process:
        try:
            wait_until(output_path.exists, 300)
        finally:
            os.killpg(process.pid, signal.SIGTERM)
    assert list(output_path.parent.iterdir()) == [output_path]
    assert_is_finished_file(output_path)
