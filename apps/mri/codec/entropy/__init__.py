"""Numbers to bytes and back."""
