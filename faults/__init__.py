"""The fault suite: real `pombo serve` processes, broken on purpose while under load."""
