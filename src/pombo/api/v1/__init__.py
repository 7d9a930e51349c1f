"""Pombo's own API: its routes, and the OpenAPI document that is made from them."""
