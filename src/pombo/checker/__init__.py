"""Checks of data against JSON Schemas, each within a bound on its time and memory."""

from pombo.checker.checker import Check, Checker

__all__ = ["Check", "Checker"]
