"""Pombo, a self-hosted webhook delivery service."""
