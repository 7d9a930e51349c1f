"""Runs the engine and its front ends as processes: the socket, signals, workers and logs."""
