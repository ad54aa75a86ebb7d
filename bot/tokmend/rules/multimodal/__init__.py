"""Processors, and the tokens that stand for images, video and audio."""
