"""Folders of scans: archiving, restoring and verifying them. Importing these loads nothing heavy.

Writing:  mirror -> contents -> planning (jobs, done by storing) -> archiving, with sealing, listing
Reading:  manifest -> holdings -> restoring, verifying
"""
