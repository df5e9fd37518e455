"""GPU detection, the torch build that follows from it, and device selection. Drivers and sysfs are simulated."""

import os
import sys
from types import SimpleNamespace

import pytest
import torch

import install
from markpaint import gpus
from markpaint.cli.doctor import describe_devices
from markpaint.engine import devices
from markpaint_client import MarkpaintError

pytestmark = pytest.mark.skipif(os.name != "posix", reason="simulates system commands with shell scripts")
RTX_4060 = "NVIDIA GeForce RTX 4060, 581.15, 8.9"
NVIDIA, RADEON_7900, RADEON_VEGA, INTEL_ARC, INTEL_UHD = "10de:2882", "1002:744c", "1002:1638", "8086:56a0", "8086:46a6"
ROCM_TARGETS = {RADEON_7900: 110000, RADEON_VEGA: 90012}


@pytest.fixture
def simulate_machine(tmp_path, monkeypatch):
    def write_file(relative_path, content):
        path = tmp_path / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)
        path.chmod(0o755)

    def simulate(platform, pci_ids, nvidia_smi_output=None):
        device_paths = ""
        for index, pci_id in enumerate(pci_ids):
            vendor_id, device_id = pci_id.split(":")
            for name, value in (("class", "030000"), ("vendor", vendor_id), ("device", device_id)):
                write_file(f"bus/pci/devices/{index}/{name}", f"0x{value}\n")
            if pci_id in ROCM_TARGETS:
                properties = f"gfx_target_version {ROCM_TARGETS[pci_id]}\ndevice_id {int(device_id, 16)}\n"
                write_file(f"class/kfd/kfd/topology/nodes/{index}/properties", properties)
            device_paths += f"PCI\\\\VEN_{vendor_id.upper()}&DEV_{device_id.upper()}&REV_08\n"
        write_file("powershell", f"#!/bin/sh\necho '{device_paths}'\n")
        if nvidia_smi_output:
            write_file("nvidia-smi", f"#!/bin/sh\necho '{nvidia_smi_output}'\n")
        monkeypatch.setenv("PATH", str(tmp_path))
        monkeypatch.setattr(gpus, "SYSFS_ROOT", tmp_path)
        monkeypatch.setattr(sys, "platform", platform)

    return simulate


@pytest.mark.parametrize(
    ("platform", "pci_ids", "nvidia_smi_output", "expected_build", "expected_message"),
    [
        ("linux", [], None, "cpu", ""),
        ("darwin", [], None, "pypi", ""),
        ("win32", [INTEL_UHD, NVIDIA], RTX_4060, "cu132", ""),
        ("linux", [INTEL_ARC, NVIDIA], RTX_4060, "cu132", ""),
        ("linux", [], f"Quadro P400, 581.15, 6.1\n{RTX_4060}", "cu132", "P400 will not be used"),
        ("linux", [NVIDIA], "GTX 1080, 580.65.06, 6.1", "cpu", "compute capability is 6.1"),
        ("linux", [NVIDIA], "RTX 3060, 550.54, 8.6", "cpu", "driver is version 550"),
        ("linux", [NVIDIA], "NVIDIA-SMI has failed", "cpu", "install NVIDIA's driver"),
        ("linux", [RADEON_VEGA, RADEON_7900], None, "rocm10.1", "1638 will not be used"),
        ("linux", [RADEON_VEGA], None, "cpu", "does not support its architecture"),
        ("win32", [RADEON_7900], None, "cpu", "only for Linux"),
        ("win32", [INTEL_ARC], None, "xpu", ""),
        ("linux", [INTEL_UHD], None, "cpu", "only Intel's Arc"),
    ],
)
def test_the_torch_build_matches_the_gpu(
    simulate_machine, capsys, platform, pci_ids, nvidia_smi_output, expected_build, expected_message
):
    simulate_machine(platform, pci_ids, nvidia_smi_output)
    assert install.select_torch_builds()[0] == expected_build
    output = capsys.readouterr().out
    assert expected_message in output
    assert bool(output) == bool(expected_message)


def test_the_installers_cuda_build_and_minimum_capability_are_those_that_torch_declares(simulate_machine):
    simulate_machine("win32", [NVIDIA], RTX_4060)
    assert torch.__version__.startswith(install.TORCH_VERSION.rpartition(".")[0])
    for build in install.select_torch_builds():
        capabilities = torch.cuda.PYTORCH_RELEASES_CODE_CC[f"{build[2:4]}.{build[4:]}"]["x86_64"]
        assert min(capabilities) / 10 == gpus._MIN_COMPUTE_CAPABILITY


@pytest.fixture
def gpu_without_kernels(monkeypatch):
    """A CUDA device that torch lists, and on which every kernel launch fails."""

    def fail_launch(device):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nMore details.")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.version, "cuda", "13.2")
    monkeypatch.setattr(devices, "_run_probe_kernels", fail_launch)


def test_auto_skips_a_gpu_that_cannot_run_a_kernel(gpu_without_kernels):
    assert devices.select_device("auto").type == "cpu"
    with pytest.raises(MarkpaintError, match=r"no kernel image.*device\)") as error:
        devices.select_device("cuda")
    assert error.value.code == "no_device"


def test_auto_selects_a_gpu_that_runs_the_probe(monkeypatch):
    run_probe_kernels = devices._run_probe_kernels
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.xpu, "is_available", lambda: True)
    monkeypatch.setattr(devices, "_run_probe_kernels", lambda _: run_probe_kernels(torch.device("cpu")))
    with torch.inference_mode():
        assert devices.select_device("auto").type == "xpu"


def test_no_kernel_is_launched_on_an_amd_gpu_that_the_build_lacks(gpu_without_kernels, monkeypatch):
    monkeypatch.setattr(torch.version, "hip", "7.15")
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["gfx1030", "gfx1100"])
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda: SimpleNamespace(gcnArchName="gfx90c:xnack-"))
    assert devices.diagnose_device("cuda").endswith("has no kernels for gfx90c")


def test_doctor_explains_each_unused_gpu(simulate_machine, gpu_without_kernels):
    simulate_machine("linux", [NVIDIA, RADEON_7900, INTEL_UHD], RTX_4060)
    nvidia_line, amd_line, intel_line = describe_devices()[2:5]
    assert "RTX 4060 is not used" in nvidia_line
    assert "no kernel image" in nvidia_line
    assert "rocm10.1 build; run `python install.py` again" in amd_line
    assert "only Intel's Arc" in intel_line
