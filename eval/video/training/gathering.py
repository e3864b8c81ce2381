"""What each worker does: film or vary a clip, and gather its examples."""

import os
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from bgsub.model import network
from bgsub.settings import Settings
from eval.video.training import clips, examples
from eval.video.training.clips import Clip
from eval.video.training.examples import Example

EXAMPLES = 8  # from each scene or variant
MISTAKES = {"rich": 0, "plain": 7, "long": 4}  # so many of them are frames that go wrong
HINTED = 0.25  # share of a clip's variants that have the hints of learned features,
MOCK_HINTED = 0.1  # and of the rich scenes that have mock ones
PASTED = 0.4  # share of the other variants that gain another clip's objects


def make_way() -> None:
    """Take one thread, and leave the learner a core: it has the longer work."""
    os.nice(10)
    cv2.setNumThreads(1)
    threadpool_limits(1)


class Driver(NamedTuple):
    """The model that runs the clips. Without `weights`, a threshold decides."""

    weights: Path | None
    settings: Settings

    @property
    def decider(self) -> network.Network:
        return network.load(self.weights) if self.weights else partial(map, examples.by_threshold)

    def from_scene(self, seed: int, family: str) -> list[Example]:
        rng = np.random.default_rng([seed, 2])
        hinted = family == "rich" and rng.random() < MOCK_HINTED
        clip = clips.generated(seed, family, followed=hinted and rng.random() < 0.6)
        if hinted:
            clip = clips.with_mock_hints(clip, rng)
        mistakes = MISTAKES[family]
        return examples.collect(clip, self.decider, self.settings, EXAMPLES, rng, mistakes)

    def keep(self, folder: Path, kept: Path) -> bool:
        """Store a labelled clip where every worker can read it. Says whether it is long."""
        clip = clips.labelled(folder)
        _store(clip, kept)
        if len(clips.marked(clip.notes[: examples.HINTED_FRAMES])):
            _store(examples.with_hints(clip, folder, self.decider), kept / "hinted")
        return clip.lasting

    def from_clip(self, seed: int, kept: Path, donors: list[Path]) -> list[Example]:
        rng, donor = np.random.default_rng(seed), None
        if rng.random() < HINTED and (kept / "hinted").exists():
            kept /= "hinted"
        elif rng.random() < PASTED:
            donor = _stored(donors[rng.integers(len(donors))])
        clip = clips.variant(_stored(kept), rng, int(rng.choice([40, 60, 60, 200])), donor)
        return examples.collect(clip, self.decider, self.settings, EXAMPLES, rng)


def _store(clip: Clip, folder: Path) -> None:
    folder.mkdir()
    for name, value in clip._asdict().items():
        if value is not None:
            np.save(folder / name, value)


def _stored(folder: Path) -> Clip:
    parts = {path.stem: np.load(path, mmap_mode="r") for path in folder.glob("*.npy")}
    return Clip(**parts | {name: parts[name].item() for name in ("fps", "lasting")})
