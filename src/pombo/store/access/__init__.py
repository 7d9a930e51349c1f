"""Who may act, and who did: API keys, sessions and the audit log."""
