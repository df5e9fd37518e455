"""The inpainting networks, their calling contract, and the store of their weights."""
