"""Parse JSON, and edit it without rewriting the bytes around the edit."""
