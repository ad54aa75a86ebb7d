"""Limited processes that run analysis and repair."""
