"""What the portal and the console show, beyond what the API does."""
