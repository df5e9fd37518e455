"""Differentiable image operations on (N, C, H, W) batches. Reductions return one value per sample."""
