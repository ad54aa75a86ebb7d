"""Turn targets into repos, analyse them and store the outcome."""
