"""The one runner: it validates, splits by lane, calls a method and assembles the result."""

from .run import run

__all__ = ["run"]
