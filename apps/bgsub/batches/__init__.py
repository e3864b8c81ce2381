"""Many clips: `search` finds them, `mirror` names their folders, `jobs` runs them, and `indexes`
lists their events.
"""
