"""OpenCV's inpainting algorithm (Telea, 2004). It is not differentiable, so it is evaluated and never attacked."""

import cv2
import numpy as np
import torch
from torch import Tensor, nn

_RADIUS = 5
"""Of the neighbourhood that each pixel is filled from, in pixels."""


class Telea(nn.Module):
    def forward(self, image: Tensor, mask: Tensor) -> Tensor:
        images = (image * 255).round().clamp(0, 255).byte().permute(0, 2, 3, 1).contiguous().cpu().numpy()
        masks = mask[:, 0].byte().cpu().numpy()
        inpainted = np.stack(
            [cv2.inpaint(*pair, _RADIUS, cv2.INPAINT_TELEA) for pair in zip(images, masks, strict=True)]
        )
        return torch.from_numpy(inpainted).permute(0, 3, 1, 2).to(image) / 255
