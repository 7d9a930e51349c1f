"""The pages that an account's own people use."""
