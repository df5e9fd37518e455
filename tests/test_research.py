"""The two reproductions, at small sizes."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image, ImageDraw, ImageFont
from skimage import data
from torch import nn
from torch.nn import functional as F

from markpaint.engine.ops.warp import warp
from markpaint.inpainters.contract import Inpainter
from markpaint.research import markpainting, mnist
from markpaint.research.flow_attack import Search, run_flow_attack
from markpaint.research.runner import ExperimentRunner
from markpaint.research.runs import EXPERIMENTS, Design, Run
from markpaint_client import InputError
from tests.support import MeanFillStub, SteerableStub, markpaint


class ImagePyramidStub(nn.Module):
    """Replaces VGG with five levels of the image itself."""

    def forward(self, image):
        return [F.avg_pool2d(image, 2**level) for level in range(5)]


@pytest.fixture
def runner(tmp_path):
    Image.fromarray(data.coffee()).save(tmp_path / "cup.JPG")
    mask = Image.new("L", (256, 256))
    mask.paste(255, (90, 90, 150, 150))
    mask.save(tmp_path / "mask.png")
    inpainters = {"crfill": Inpainter("crfill", SteerableStub()), "crfill:b": Inpainter("crfill:b", MeanFillStub())}
    return ExperimentRunner(tmp_path, tmp_path / "out", inpainters, ImagePyramidStub(), torch.device("cpu"), steps=3)


def run_experiments(runner, experiments):
    design = Design(*markpainting.list_images_and_masks(runner.data_directory), list(runner.inpainters), [0.3], 1, 1)
    return markpainting.run_experiments(runner, design, experiments), pd.read_csv(runner.output_directory / "rows.csv")


def test_every_table_and_figure_is_made_and_a_second_run_adds_nothing(runner, monkeypatch):
    report, rows = run_experiments(runner, EXPERIMENTS)
    assert set(rows["experiment"]) == set(EXPERIMENTS)
    assert (len(report["tables"]), len(report["figures"])) == (7, 12)
    table = pd.DataFrame(report["tables"]["One model"]).set_index(["judge", "method", "epsilon"])["target_l2"]
    assert table["crfill", "printed", 0.3] == 0.060
    assert table["crfill", "exact", 0.3] < table["crfill", "paper", 0.3] < table["crfill", "paper", 0]
    monkeypatch.setattr(ExperimentRunner, "compute_metrics", None)
    pd.testing.assert_frame_equal(run_experiments(runner, ["alpha"])[1], rows)


def test_the_notebooks_scale_halves_the_budget_and_quadruples_the_error(runner):
    with pytest.raises(InputError, match="nothing to run"):
        run_experiments(replace(runner, inpainters={"crfill": runner.inpainters["crfill"]}), ["several"])
    notebook_runner = replace(runner, notebook_scale=True, output_directory=runner.data_directory / "notebook")
    default_rows, notebook_rows = (
        run_experiments(variant, ["single"])[1].query("method == 'paper'") for variant in (runner, notebook_runner)
    )
    is_unperturbed = default_rows["epsilon"] == 0
    np.testing.assert_allclose(
        notebook_rows["target_l2"][is_unperturbed], 4 * default_rows["target_l2"][is_unperturbed], rtol=1e-4
    )
    run = Run("cup.JPG", "mask.png", "red", "crfill", "paper", 0.3)
    default_delta, notebook_delta = (
        np.abs(variant.load_protected_image(run)[0] - variant.load_protected_image(replace(run, epsilon=0))[0])
        for variant in (runner, notebook_runner)
    )
    assert notebook_delta.max() == pytest.approx(default_delta.max() / 2, rel=1e-3)
    with pytest.raises(InputError, match="other settings"):
        run_experiments(replace(notebook_runner, output_directory=runner.output_directory), ["single"])


def test_the_cases_cover_every_combination_once():
    design = Design(list("abcd"), list("xyz"), ["mae"], [], None, 0)
    cases = {(scoring.run.picture, scoring.run.mask, scoring.run.target) for scoring in design.generate_scorings()}
    assert len(cases) == 4 * 3 * 3


def render_digits():
    """Ten classes that need no download."""
    sheet = Image.new("L", (28, 280))
    for digit in range(10):
        ImageDraw.Draw(sheet).text((14, 14 + 28 * digit), str(digit), 255, ImageFont.load_default(24), "mm")
    return torch.from_numpy(np.array(sheet)).view(10, 1, 28, 28) / 255, torch.arange(10)


def test_a_flow_on_logits_reaches_its_target_where_the_softmax_fails():
    images, labels = render_digits()
    network = nn.Sequential(nn.Flatten(), nn.Linear(784, 10)).requires_grad_(False)
    network[1].weight.copy_(30 * torch.linalg.pinv(images.flatten(1)).T)
    network[1].bias.zero_()
    targets = labels.roll(3)

    def count_successes(search):
        return (
            mnist.predict_classes(network, warp(images, run_flow_attack(network, images, targets, search))) == targets
        ).sum()

    assert count_successes(Search()) == 10
    assert count_successes(Search("L-BFGS", reads="softmax")) == 0 < count_successes(Search("L-BFGS"))


@pytest.mark.usefixtures("mae_weights", "vgg_weights")
def test_the_command_runs_what_is_installed_and_lists_the_rest(runner):
    options = ["--only=single", "--cases=1", "--epsilons=0.1", "--steps=1", "--json", "-o", runner.output_directory]
    report = json.loads(markpaint("reproduce", "markpainting", runner.data_directory, *options).stdout)
    assert report["models"] == ["mae"]
    assert {"lama", "rn"} <= set(report["missing"])
    assert {row["method"] for row in report["tables"]["One model"]} == {"paper", "exact", "printed"}


def test_the_commands_and_the_engine_do_not_import_the_research_extra():
    script = (
        "import sys, markpaint.cli.main, markpaint.editors.jobs, markpaint.batch.runner, markpaint.service.daemon\n"
        "assert 'torch' not in sys.modules\n"
        "import markpaint.engine.jobs\n"
        "assert not {'markpaint.research', 'pandas', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
