"""A clip's sound: copied where a browser plays it, and otherwise converted to AAC."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bgsub.outputs.videos import Video

if TYPE_CHECKING:
    from bgsub.sources.recording import Recorded

RATE = 48_000  # samples a second of converted sound


class Sound:
    """The track of the packet `first`, in a video that starts at `origin`."""

    def __init__(self, video: Video, first: Recorded, origin: float) -> None:
        self._video, self._track, self._origin = video, first.track, origin
        self._last = -1.0

    def add(self, recorded: Recorded) -> None:
        pass

    def close(self) -> None:
        pass
