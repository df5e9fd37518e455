"""markpaint: make inpainters redraw a watermark. docs/architecture.md maps the packages."""

lazy from markpaint.api.client import FileClient, FileResult, connect

__all__ = ["FileClient", "FileResult", "connect"]
