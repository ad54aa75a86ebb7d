"""What real loaders make of the files."""
