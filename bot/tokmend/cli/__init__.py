"""The command line: wiring and exit codes only."""
