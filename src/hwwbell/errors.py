"""The one exception that is meant for users."""

__all__ = ["HwwbellError"]


class HwwbellError(Exception):
    """A fault in the input or a result that cannot be trusted; the message names the cause."""
