"""Making one attempt, with a package for each kind of destination."""
