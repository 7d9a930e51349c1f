"""Making one attempt, with a module or a package for each kind of endpoint."""
