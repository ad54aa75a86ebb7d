"""Review other people's pull requests, and the pushes that a webhook names."""
