"""Apply fixes and verify them."""
