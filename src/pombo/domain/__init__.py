"""The values that every layer shares, and the checks on them. No I/O."""
