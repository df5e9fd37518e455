"""Detect the machine's GPUs, and the torch builds that support each.

`install.py` imports this module before any dependency exists, so it uses only the standard library.
"""

import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

SYSFS_ROOT = Path("/sys")

_NVIDIA_VENDOR_ID, _AMD_VENDOR_ID, _INTEL_VENDOR_ID = 0x10DE, 0x1002, 0x8086
_GPU_PCI_CLASSES = ("0x03", "0x12")
"""Display controllers and processing accelerators."""
_QUERY_TIMEOUT_SECONDS = 30

# Every CUDA build of torch 2.16 is a CUDA 13 build; `PYTORCH_RELEASES_CODE_CC` in `torch.cuda` lists their kernels.
_MIN_NVIDIA_DRIVER = 580
_MIN_COMPUTE_CAPABILITY = 7.5
_ROCM_BUILDS = ("rocm10.1", "rocm10.0")
_MIN_RDNA3_TARGET = 110000
_OLDER_ROCM_TARGETS = frozenset({90008, 90010, 90402, 90500, 100300})
"""The `gfx_target_version` of gfx908, gfx90a, gfx942, gfx950 and gfx1030."""
_XPU_DEVICE_FAMILIES = frozenset({0x0B, 0x56, 0x64, 0x7D, 0xB0, 0xE2})
"""The high byte of the PCI device ID: Max, Arc A, Lunar Lake, Meteor and Arrow Lake, Panther Lake, Arc B."""


@dataclass(frozen=True)
class Gpu:
    name: str
    torch_builds: tuple[str, ...] = ()
    """The builds that support it, most preferred first, as torch's package index names them; or `pypi`."""
    unsupported_reason: str = ""
    """Why `torch_builds` is empty."""


def _run_query(*command: str) -> str:
    """Return the command's output, or an empty string if it is missing, fails or times out."""
    try:
        return subprocess.check_output(
            command, text=True, errors="replace", stderr=subprocess.DEVNULL, timeout=_QUERY_TIMEOUT_SECONDS
        )
    except OSError, subprocess.SubprocessError:
        return ""


def _detect_nvidia_gpus() -> list[Gpu]:
    output = _run_query("nvidia-smi", "--query-gpu=name,driver_version,compute_cap", "--format=csv,noheader")
    gpus = []
    for name, driver, capability in re.findall(r"^(.+), (\d+)[\d.]*, (\d+\.\d+)$", output, re.MULTILINE):
        if float(capability) < _MIN_COMPUTE_CAPABILITY:
            reason = f"its compute capability is {capability}, and torch needs {_MIN_COMPUTE_CAPABILITY} or higher"
            gpus.append(Gpu(name, unsupported_reason=reason))
        elif int(driver) < _MIN_NVIDIA_DRIVER:
            reason = f"its driver is version {driver}, and torch needs {_MIN_NVIDIA_DRIVER} or newer; update the driver"
            gpus.append(Gpu(name, unsupported_reason=reason))
        else:
            # PyPI's Linux wheel is the cu132 build, and its Windows wheel is CPU-only.
            gpus.append(Gpu(name, ("cu132", "pypi") if sys.platform == "linux" else ("cu132", "cu134")))
    return gpus


def _list_pci_ids() -> list[tuple[int, int]]:
    """Return the (vendor ID, device ID) of each GPU on the PCI bus."""
    if sys.platform == "win32":
        query = "(Get-CimInstance Win32_VideoController).PNPDeviceID"
        hex_ids = re.findall(r"VEN_(\w{4})&DEV_(\w{4})", _run_query("powershell", "-NoProfile", "-Command", query))
    else:
        hex_ids = [
            ((directory / "vendor").read_text(), (directory / "device").read_text())
            for directory in sorted(SYSFS_ROOT.glob("bus/pci/devices/*"))
            if (directory / "class").read_text().startswith(_GPU_PCI_CLASSES)
        ]
    return [(int(vendor_id, 16), int(device_id, 16)) for vendor_id, device_id in hex_ids]


def _read_rocm_target(device_id: int) -> int | None:
    """Return the `gfx_target_version` that the amdgpu driver reports for the device, if it reports one."""
    for path in SYSFS_ROOT.glob("class/kfd/kfd/topology/nodes/*/properties"):
        try:
            properties = dict(re.findall(r"^(\w+) (\d+)$", path.read_text(), re.MULTILINE))
        except PermissionError:
            # A container may not read the nodes of GPUs that it was not given.
            continue
        if properties.get("device_id") == str(device_id):
            return int(properties.get("gfx_target_version", 0))
    return None


def _describe_amd_gpu(device_id: int) -> Gpu:
    name = f"AMD GPU {device_id:04x}"
    if sys.platform != "linux":
        return Gpu(name, unsupported_reason="torch has ROCm builds only for Linux")
    target = _read_rocm_target(device_id)
    if target is None:
        return Gpu(name, unsupported_reason="the amdgpu driver does not offer it for compute")
    if target >= _MIN_RDNA3_TARGET or target in _OLDER_ROCM_TARGETS:
        return Gpu(name, _ROCM_BUILDS)
    return Gpu(name, unsupported_reason=f"ROCm does not support its architecture (gfx_target_version {target})")


def _describe_intel_gpu(device_id: int) -> Gpu:
    name = f"Intel GPU {device_id:04x}"
    if device_id >> 8 in _XPU_DEVICE_FAMILIES:
        return Gpu(name, ("xpu",))
    return Gpu(name, unsupported_reason="torch supports only Intel's Arc, Core Ultra and Max graphics")


def detect_gpus() -> list[Gpu]:
    """Return the NVIDIA, AMD and Intel GPUs, in that order of preference."""
    pci_ids = _list_pci_ids()

    def list_device_ids(expected_vendor_id: int) -> list[int]:
        return [device_id for vendor_id, device_id in pci_ids if vendor_id == expected_vendor_id]

    no_driver_reason = f"nvidia-smi does not list it; install NVIDIA's driver {_MIN_NVIDIA_DRIVER} or newer"
    nvidia_gpus = _detect_nvidia_gpus() or [
        Gpu(f"NVIDIA GPU {device_id:04x}", unsupported_reason=no_driver_reason)
        for device_id in list_device_ids(_NVIDIA_VENDOR_ID)
    ]
    return [
        *nvidia_gpus,
        *map(_describe_amd_gpu, list_device_ids(_AMD_VENDOR_ID)),
        *map(_describe_intel_gpu, list_device_ids(_INTEL_VENDOR_ID)),
    ]
