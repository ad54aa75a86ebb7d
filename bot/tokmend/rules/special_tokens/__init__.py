"""Role tokens, and their ids in the config files."""
