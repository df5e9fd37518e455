"""The manual's examples run, and its links resolve. `lint-imports` checks the package layers."""

import re
import subprocess
import sys

import pytest

from tests.support import ROOT

EXAMPLES = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text(), re.DOTALL)


@pytest.mark.parametrize(
    ("code", "expected_model"), list(zip(EXAMPLES, ["mae", "mine"], strict=True)), ids=["client", "engine"]
)
def test_the_python_examples_run(code, expected_model, photo_files, tmp_path, mae_weights):
    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert output.strip().endswith(f"['{expected_model}']")


def test_links_lead_to_files():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    links = [(page, link) for page in pages for link in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text())]
    assert links
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []
