"""What the commands do, as Python functions. The public ones are exported by `tokmend`."""
