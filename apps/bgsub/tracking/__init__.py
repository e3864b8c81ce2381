"""From masks to answers: blobs -> tracks -> verdicts -> events, crossings and visits to zones.

`tracker.py` joins the stages. Nothing here writes a file, and `marks.py` loads nothing heavy.
"""
