"""Pictures of networks, which need only Matplotlib."""

from suite.graphs.drawing.networks import draw

__all__ = ["draw"]
