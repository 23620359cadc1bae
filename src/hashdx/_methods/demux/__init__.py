"""The joint model of all hashtags in a droplet. `docs/methods/demux.md` states it."""

from .fit import decide, demux

__all__ = ["decide", "demux"]
