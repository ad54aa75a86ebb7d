"""Select and run rules."""
