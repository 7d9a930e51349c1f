"""The queries that only Svix's API and the import from Svix need."""
