"""Every feature through every interface, timed as a whole process."""
