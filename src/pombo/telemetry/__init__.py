"""What a node tells its operator: metrics, the console's charts and the log."""
