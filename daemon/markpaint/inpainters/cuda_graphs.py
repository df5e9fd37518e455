"""CUDA graphs. A pass through LaMa and back is so many small kernels that launching them takes longer than they run."""

from functools import lru_cache, partial
from typing import Any

import torch
from torch import Tensor, nn

BUCKET_SIZE = 64
"""Sides that are padded to a multiple of this come in few enough shapes for each captured graph to be reused."""
_MAX_CAPTURED_AREA = 832 * 832
"""Past it, the kernels are long enough to hide their launches, and a captured graph would only hold memory."""
_CACHE_SIZE = 64


class _CapturedGraph:
    def __init__(self, network: nn.Module, pool: Any, stream: torch.cuda.Stream, shape: torch.Size) -> None:
        self.image = torch.zeros(shape, device=stream.device, requires_grad=True)
        self.mask, self.output_gradient = torch.zeros_like(self.image[:, :1]), torch.zeros_like(self.image)
        # cuDNN and cuBLAS cannot set themselves up for a new shape during a capture.
        stream.wait_stream(torch.cuda.current_stream(stream.device))
        with torch.cuda.stream(stream):
            torch.autograd.grad(network(self.image, self.mask), self.image, self.output_gradient)
        self.forward, self.backward = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.forward, pool, stream):
            output = network(self.image, self.mask)
        with torch.cuda.graph(self.backward, pool, stream):
            (self.gradient,) = torch.autograd.grad(output, self.image, self.output_gradient)
        self.output = output.detach()


class _GraphReplay(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, image: Tensor, mask: Tensor, graph: _CapturedGraph) -> Any:
        ctx.graph = graph
        graph.image.copy_(image)
        graph.mask.copy_(mask)
        graph.forward.replay()
        return graph.output.clone()

    @staticmethod
    def backward(ctx: Any, *output_gradients: Tensor) -> tuple[Tensor, None, None]:
        ctx.graph.output_gradient.copy_(output_gradients[0])
        ctx.graph.backward.replay()
        return ctx.graph.gradient.clone(), None, None


class GraphedNetwork(nn.Module):
    """A network whose kernels depend on the input's shape alone, captured once for each shape.

    The graphs share their memory, so each pass's gradient must be taken before the next pass that needs one.
    """

    def __init__(self, network: nn.Module, device: torch.device) -> None:
        super().__init__()
        self.network, stream = network, torch.cuda.Stream(device)
        self._capture_graph = lru_cache(_CACHE_SIZE)(
            partial(_CapturedGraph, network, torch.cuda.graph_pool_handle(), stream)
        )

    def forward(self, image: Tensor, mask: Tensor) -> Any:
        if not image.requires_grad or mask.numel() > _MAX_CAPTURED_AREA:
            return self.network(image, mask)
        return _GraphReplay.apply(image, mask, self._capture_graph(image.shape))
