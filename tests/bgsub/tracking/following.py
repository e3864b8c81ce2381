"""Runs the tracker over a generated scene, with the masks of a model that excuses nothing."""

from types import SimpleNamespace

from bgsub.tracking.marks import Marks
from bgsub.tracking.tracker import Tracker
from data.scenes import staged as scenes


def follow(visitors, nuisances=(), seconds=5, fps=25, spoil=None, **marks):
    """`spoil(number, mask)` may change a mask in place."""
    tracker, findings = Tracker(fps, Marks.parse(**marks)), []
    for number, shot in enumerate(scenes.film(visitors, nuisances, seconds, fps), 1):
        if spoil:
            spoil(number, shot.changed)
        findings.append(tracker.add(number, shot.seconds, shot.image, shot.changed))
    findings.append(tracker.finish())
    ended = sorted((end for found in findings for end in found.ended), key=lambda e: e.track.number)
    return SimpleNamespace(
        real=[end for end in ended if not end.left_out],
        reasons=[end.left_out for end in ended if end.left_out],
        events=[(e.start_frame, e.end_frame) for found in findings for e in found.events],
        crossings=[crossing for found in findings for crossing in found.crossings],
    )


def dark(*route, radii=(8, 16)):
    return scenes.body(route, radii, 20)
