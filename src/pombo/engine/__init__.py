"""The turn loop, retention, and the operations that every front end calls."""

from pombo.engine.engine import Engine

__all__ = ["Engine"]
