"""Delivering: the loop of transactions that accept events, start attempts and record results."""
