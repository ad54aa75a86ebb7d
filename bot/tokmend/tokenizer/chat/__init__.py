"""Find and render chat templates."""
