"""What Svix's API and the import from Svix need, beyond the operations that /v1 has too."""
