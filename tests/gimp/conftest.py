import os

import pytest

from markpaint_client import connect
from tests.gimp import editor


def _require_program(is_present, name):
    if not is_present:
        reason = f"{name} is missing; .ci/install-gimp installs it, and the tests run it as root"
        if os.environ.get("MARKPAINT_REQUIRE_EDITORS") == "1":
            pytest.fail(reason)
        pytest.skip(reason)


@pytest.fixture(scope="session")
def gimp(tmp_path_factory, request):
    """Real GIMP 3 with the plug-in installed. Its first start is slow, so all tests share its profile."""
    _require_program(editor.is_available(), "GIMP 3")
    request.getfixturevalue("mae_weights")
    # A daemon that the plug-in started would stay inside the chroot, and serve the other tests from there.
    connect()
    installation = editor.Gimp(tmp_path_factory.mktemp("gimp") / "Zoë's files")
    installation.install_plugin()
    return installation


@pytest.fixture(scope="session")
def python2():
    _require_program(editor.PYTHON2.exists(), "Python 2.7")
    return editor.PYTHON2
