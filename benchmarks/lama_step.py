"""One step's pass through big-lama and back, on synthetic weights, beside the reference network in eager float32."""

import timeit
from collections.abc import Callable

import torch
from torch import Tensor

from benchmarks.harness import print_table
from markpaint.engine.devices import tune_memory
from markpaint.inpainters.lama import Lama
from markpaint.inpainters.loading import as_inpainter
from markpaint.inpainters.state import Weights
from tests.reference.device import DEVICE
from tests.reference.lama import build_reference_lama

_SIZES = ((256, 256), (336, 520), (512, 768))


def _time_step(network: Callable[[Tensor, Tensor], Tensor], size: tuple[int, int]) -> float:
    image, mask = torch.rand(1, 3, *size, device=DEVICE, requires_grad=True), torch.zeros(1, 1, *size, device=DEVICE)

    def step() -> None:
        network(image, mask).mean().backward()
        torch.get_device_module(DEVICE).synchronize()

    return min(timeit.repeat(step, number=1, repeat=4))


def main() -> None:
    tune_memory()
    reference = build_reference_lama().eval()
    lama = as_inpainter("lama", Lama(Weights(reference.state_dict())), DEVICE)
    product, low_precision, reference = lama.network, lama.with_low_precision().network, reference.to(DEVICE)
    table = []
    for size in _SIZES:
        baseline, *others = (
            _time_step(network, size)
            for network in (lambda *inputs: reference(torch.cat(inputs, 1)), product, low_precision)
        )
        cells = (f"{seconds * 1000:.0f} ms ({baseline / seconds:.1f} x)" for seconds in others)
        table.append([f"{size[1]} x {size[0]}", f"{baseline * 1000:.0f} ms", *cells])
    print_table(["Input", "Reference", "markpaint, float32", "markpaint, low precision"], table)


if __name__ == "__main__":
    main()
