"""Who may act, and who did: API keys, pull tokens, sessions and the audit log."""
