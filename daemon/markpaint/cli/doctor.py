"""Report the device, the torch build, the models, the editors and the log, and try each model."""

import platform
from argparse import ArgumentParser, Namespace

lazy import torch

from markpaint.cli.install_plugins import describe_editors
from markpaint.cli.models import print_models
from markpaint.cli.status import format_status
from markpaint.cli.trial import run_smoke_test
from markpaint.gpus import Gpu, detect_gpus
from markpaint.inpainters.choice import list_installed_inpainters
from markpaint.inpainters.registry import LAMA
from markpaint.inpainters.store import format_install_hint, get_installed_path
from markpaint_client import Client, __version__
from markpaint_client.home import get_home_directory, get_log_path
lazy from markpaint.engine.devices import diagnose_device, select_device

_LOG_LINE_COUNT = 8


def configure(parser: ArgumentParser) -> None:
    """The command takes no arguments."""


def _explain_unused_gpu(gpu: Gpu) -> str:
    """Return why jobs run on the CPU although `gpu` is present, and the remedy."""
    if not gpu.torch_builds:
        return gpu.unsupported_reason
    build = gpu.torch_builds[0]
    runtime = "xpu" if build == "xpu" else "hip" if build.startswith("rocm") else "cuda"
    if not getattr(torch.version, runtime):
        return f"it needs torch's {build} build; run `python install.py` again"
    return (
        f"{diagnose_device('xpu' if runtime == 'xpu' else 'cuda')}; check its driver, and that your user may access it"
    )


def describe_devices() -> list[str]:
    """Return the lines that name the torch build, the device of `auto`, and each GPU that it leaves unused."""
    device = select_device("auto")
    lines = [f"Torch: {torch.__version__}"]
    if device.type == "cpu":
        lines.append(f"Device: cpu ({torch.get_num_threads()} threads)")
        lines += [f"  {gpu.name} is not used: {_explain_unused_gpu(gpu)}." for gpu in detect_gpus()]
        if torch.mps.is_available():
            lines.append(f"  The Apple GPU is not used: {diagnose_device('mps')}.")
    else:
        name = "Apple GPU" if device.type == "mps" else getattr(torch, device.type).get_device_name()
        lines.append(f"Device: {device.type} ({name})")
    return lines


def run(arguments: Namespace) -> int:
    print(f"markpaint {__version__} on Python {platform.python_version()}, {platform.platform()}")
    print(f"Home: {get_home_directory()}")
    print(*describe_devices(), sep="\n")
    all_passed = True
    print("Models:")
    print_models()
    for model in list_installed_inpainters():
        passed, summary = run_smoke_test(model.name)
        print(f"  {model.name}: {summary}", flush=True)
        all_passed &= passed
    if not get_installed_path(LAMA):
        print(f"  Real removers run LaMa; {format_install_hint(LAMA)}.")
    print("Editors:", *describe_editors(), sep="\n  ")
    print(f"Daemon: {format_status(Client().status())}")
    print(f"Log: {get_log_path()}")
    if get_log_path().exists():
        for line in get_log_path().read_text(errors="replace").splitlines()[-_LOG_LINE_COUNT:]:
            print(f"  {line}")
    return 0 if all_passed else 1
