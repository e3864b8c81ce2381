"""Generated footage with exact truth, of every kind that a background model meets.

    for shot in film(seed=7, kinds={"passers", "shadows", "cloud"}, size=(320, 240), fps=10):
        shot.frame, shot.cover, shot.identities

`KINDS` lists what a scene can hold. The same arguments give the same frames.
"""

from data.scenes.filming import KINDS, PLAIN_KINDS, Shot, film, film_over, random_kinds

__all__ = ["KINDS", "PLAIN_KINDS", "Shot", "film", "film_over", "random_kinds"]
