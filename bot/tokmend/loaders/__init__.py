"""The real loaders, behind one probe."""
