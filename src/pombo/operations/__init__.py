"""What the front ends call. Each function is one thing that a user can ask for."""
