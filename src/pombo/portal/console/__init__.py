"""The pages that the operator uses."""
