"""Watermark artwork: rendering, placement, compositing and detection. No module here imports torch."""
