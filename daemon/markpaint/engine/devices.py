"""Select the compute device, and configure the CPU's memory allocator."""

import ctypes
import os
import platform

import torch

from markpaint_client.errors import MarkpaintError

GPU_DEVICE_TYPES = ("cuda", "xpu", "mps")
"""In order of preference. A ROCm build presents AMD GPUs as `cuda`."""
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
"""Parameter numbers of glibc's `mallopt`."""


def tune_memory() -> None:
    # oneDNN caches the kernels of 1024 shapes by default, so its memory would grow for hundreds of jobs.
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, "256")
    # glibc returns each large tensor to the kernel, and faulting it back in can take half of a convolution's time.
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_TRIM_THRESHOLD, 1 << 30)
        mallopt(_M_MMAP_THRESHOLD, 1 << 27)


def return_freed_memory() -> None:
    """Call between jobs: images of varying sizes fragment the heap."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _run_probe_kernels(device: torch.device) -> None:
    """Run the kinds of kernel that the networks need, forward and backward; raise `RuntimeError` if one fails."""
    with torch.inference_mode(False), torch.enable_grad():
        image = torch.ones(1, 1, 8, 8, device=device, requires_grad=True)
        features = torch.conv2d(image, torch.ones(1, 1, 3, 3, device=device))
        (gradient,) = torch.autograd.grad(torch.fft.rfft2(features @ features).real.sum(), image)
        gradient.cpu()


def diagnose_device(device_type: str) -> str | None:
    """Return why torch cannot compute on a `cuda`, `xpu`, `mps` or `cpu` device, or None if it can."""
    if not getattr(torch, device_type).is_available():
        return f"torch {torch.__version__} finds no {device_type} device"
    try:
        if device_type == "cuda" and torch.version.hip:
            # ROCm can crash the process when a build lacks the GPU's kernels, where CUDA raises an error.
            architecture = torch.cuda.get_device_properties().gcnArchName.partition(":")[0]
            if (architectures := torch.cuda.get_arch_list()) and architecture not in architectures:
                return f"torch {torch.__version__} has no kernels for {architecture}"
        if device_type != "cpu":
            _run_probe_kernels(torch.device(device_type))
    except RuntimeError as error:
        first_line = str(error).partition("\n")[0]
        return f"torch {torch.__version__} cannot run a kernel on it ({first_line})"
    return None


def select_device(name: str) -> torch.device:
    """`auto` is the first of `GPU_DEVICE_TYPES` that runs a kernel, else the CPU. A named device never falls back."""
    if name == "auto":
        usable_types = (device_type for device_type in GPU_DEVICE_TYPES if diagnose_device(device_type) is None)
        return torch.device(next(usable_types, "cpu"))
    if reason := diagnose_device(name):
        raise MarkpaintError(f"The {name} device is unusable: {reason}. See `markpaint doctor`.", "no_device")
    return torch.device(name)
