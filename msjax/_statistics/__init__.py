"""What stands on the complex: clustering, regression, signatures, tests and the bootstrap."""
