"""Benchmarks take the device that the product would. Set CUDA_VISIBLE_DEVICES to nothing to have the CPU."""

from markpaint.engine.devices import select_device

DEVICE = select_device("auto")
