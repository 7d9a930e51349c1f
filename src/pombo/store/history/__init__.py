"""What happened: events, their deliveries, the counts of them, and deleting what is old."""
