"""One running node: its start-up, its transactions, retention, and the turn loop."""

from pombo.engine.engine import Engine

__all__ = ["Engine"]
