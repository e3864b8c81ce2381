"""Folders of scans: archiving, restoring and verifying them. Importing these loads nothing heavy.

Writing:  mirror -> contents -> archiving, with sealing and manifest
Reading:  manifest -> holdings -> restoring, verifying
"""
