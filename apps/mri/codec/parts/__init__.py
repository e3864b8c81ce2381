"""What each kind of part holds."""
