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
from eval.video.training.examples import Example

EXAMPLES = 8  # from each scene or variant
MISTAKES = {"rich": 0, "plain": 7, "long": 4, "empty": 8, "traffic": 0}  # of them, wrong frames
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

    def from_clips(self, seed: int, folders: list[Path], variants: int) -> list[Example]:
        """Of so many variants of each labelled clip, which may gain one another's objects."""
        rng, gathered = np.random.default_rng([seed, 3]), []
        labelled = [clips.labelled(folder) for folder in folders]
        for folder, clip in zip(folders, labelled, strict=True):
            hinted = None
            if len(clips.marked(clip.notes[: examples.HINTED_FRAMES])):
                hinted = examples.with_hints(clip, folder, self.decider)
            for _ in range(variants * (1 + clip.lasting)):
                source, donor = clip, None
                if hinted and rng.random() < HINTED:
                    source = hinted
                elif rng.random() < PASTED:
                    donor = labelled[rng.integers(len(labelled))]
                variant = clips.variant(source, rng, int(rng.choice([40, 60, 60, 200])), donor)
                gathered += examples.collect(variant, self.decider, self.settings, EXAMPLES, rng)
        return gathered
