"""Pools to try things on."""

from ._bal import bal
from ._simulate import simulate

__all__ = ["bal", "simulate"]
