"""Chat templates, judged by what they render."""
