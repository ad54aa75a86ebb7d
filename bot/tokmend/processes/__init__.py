"""Child processes, steps that may kill them, and signals."""
