"""Presets are saved from a command line, can be edited, and yield to the command line."""

from pathlib import Path

import pytest
from PIL import Image

from markpaint.cli import batch, protect
from markpaint.stamping.text import render_text
from tests.files.tools import create_sample_pixels, run_main


@pytest.fixture
def preset_path(isolated_home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (isolated_home / "presets").mkdir(parents=True)
    return isolated_home / "presets" / "web.toml"


@pytest.fixture
def parse_command(monkeypatch):
    """A function that returns the arguments with which a command would run."""
    parsed_arguments = []
    for module in (protect, batch):
        monkeypatch.setattr(module, "run", lambda arguments: parsed_arguments.append(arguments) or 0)

    def parse(command, *extra_arguments):
        process = run_main(command, "in.png", "-o", "out.png", *extra_arguments)
        assert process.returncode == 0, process.stderr
        return parsed_arguments.pop()

    return parse


def test_saved_preset_gives_the_same_output_from_another_directory(preset_path, recorded_jobs, tmp_path, monkeypatch):
    Image.fromarray(create_sample_pixels(300, 200)).save("in.png")
    render_text("Ann").save("my logo.png")
    settings = ("--logo", "my logo.png", "--size=40%", "--for", 200, "--keep-gps", "--method", "exact", "--steps", 1)
    run_main("protect", "in.png", "-o", "first.jpg", "--json", *settings, "--save-preset", "web")
    monkeypatch.chdir(preset_path.parent)
    run_main("protect", tmp_path / "in.png", "-o", tmp_path / "second.jpg", "--preset", "WEB")
    assert (tmp_path / "second.jpg").read_bytes() == (tmp_path / "first.jpg").read_bytes()
    assert Image.open(tmp_path / "second.jpg").size == (200, 133)
    assert "first" not in preset_path.read_text()


def test_edited_preset_serves_protect_and_batch(preset_path, parse_command):
    lines = ["\ufefflogo = 'logo.png'", "For = 2048", "keep_gps = true", "tile = false", "workers = 2", "opacity = 0.5"]
    preset_path.write_text("\r\n".join([*lines, 'models = ["mae", "lama"]']), encoding="utf-8")
    for command in ("protect", "batch"):
        arguments = parse_command(command, "--preset", "web")
        assert (arguments.logo, arguments.site) == (preset_path.with_name("logo.png"), "2048")
        assert (arguments.keep_gps, arguments.tile, arguments.models) == (True, None, "mae,lama")
    assert arguments.workers == 2


def test_command_line_overrides_the_preset_and_its_alternatives(preset_path, parse_command):
    preset_path.write_text('text = "-Ann-"\ncolor = "red"\ntile = true\nepsilon = "4/255"\nquality = 70\n')
    assert parse_command("protect", "--preset", "web").text == "-Ann-"
    overrides = ("--logo", "a.png", "--position", "top", "--strength", "strong", "--qual", 90)
    arguments = parse_command("protect", *overrides, "--preset", preset_path)
    assert (arguments.logo, arguments.quality) == (Path("a.png"), 90)
    assert [arguments.text, arguments.colour, arguments.tile, arguments.epsilon] == [None] * 4


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("lgoo = 'a.png'", "cannot set 'lgoo'"),
        ("force = true", "cannot set 'force'"),
        ("scheduler = 'tcp://localhost:1'", "cannot set 'scheduler'"),
        ("keep-gps = 'no'", "true or false"),
        ("text = true", "a string or a number"),
        ('logo = "C:\\Users\\logo.png"', "single quotes"),
        (None, "There is no preset"),
    ],
)
def test_invalid_preset_names_the_file_and_the_cause(preset_path, content, message):
    if content:
        preset_path.write_text(content)
    process = run_main("protect", "in.png", "-o", "out.png", "--preset", "web")
    assert (process.returncode, message in process.stderr, "web.toml" in process.stderr) == (2, True, True)


def test_edited_preset_is_replaced_only_with_force(preset_path, parse_command):
    preset_path.write_text("text = 'Ann' # edited")
    process = run_main("protect", "in.png", "-o", "out.png", "--text", "Bo", "--save-preset", "web")
    assert (process.returncode, preset_path.read_text()) == (2, "text = 'Ann' # edited")
    parse_command("protect", "--preset", "web", "--size", "9%", "--save-preset", "web", "--force")
    assert preset_path.read_text().endswith('text = "Ann"\nsize = "9%"\n')


def test_failed_command_saves_no_preset(preset_path):
    assert run_main("protect", "missing.png", "-o", "out.png", "--text", "Bo", "--save-preset", "web").returncode == 2
    assert not preset_path.exists()
