"""What a run leaves behind: masks, tables, an overlay, event clips and the page to review them.

`recorder.py` joins them. `event_table.py` and `page.py` load nothing heavy.
"""
