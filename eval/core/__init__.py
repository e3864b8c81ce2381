"""The decomposition and recovery, beside their peers."""
