"""bgsub's masks, events and speed."""
