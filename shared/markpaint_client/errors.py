"""Errors that a user can act on. Each has a stable code and a one-sentence message."""


class MarkpaintError(Exception):
    """A job failed. docs/protocol.md lists the codes."""

    def __init__(self, message: str, code: str = "failed") -> None:
        super().__init__(message)
        self.code = code


class InputError(MarkpaintError):
    """The image, the mask or an option is invalid."""

    def __init__(self, message: str) -> None:
        super().__init__(message, "bad_input")


class CancelledError(MarkpaintError):
    """The job was cancelled before it had a result."""

    def __init__(self, message: str = "Cancelled.") -> None:
        super().__init__(message, "cancelled")
