"""What a turn reads to find its work, and how it writes its changes."""
