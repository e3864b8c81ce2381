"""Train the network that decides the masks.

    python -m eval.video.training.train DATA... --out apps/bgsub/model/network.onnx [--folds DIR]

It learns in rounds, while the last round's network drives the model that gathers new examples. The
first rounds have generated scenes alone. The later ones also have the labelled clips under DATA,
laid out as `eval.video.masks` reads them.

With --folds, the later rounds are then repeated without the clips of each fold. That gives
DIR/fold0.onnx to fold2.onnx, for `eval.video.masks --folds DIR`.

With --start, it goes on from trained weights, slowly, drawn to their answers on simple scenes.

It needs the `train` extra and about 10 GB of memory times --share.
"""

import argparse
import copy
import itertools
import math
import multiprocessing
import shutil
import tempfile
import time
from collections.abc import Hashable
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from accel.cores import core_count
from bgsub.settings import Settings
from eval.video import labels
from eval.video.training import gathering
from eval.video.training.examples import Example
from eval.video.training.export import export
from eval.video.training.fitting import Anchor, fit
from eval.video.training.pool import Crops, Pool
from eval.video.training.restore import restore
from eval.video.training.unet import UNet


class Round(NamedTuple):
    steps: int  # on the examples of earlier rounds,
    scenes: int  # while so many are generated,
    variants: int = 0  # and so many are made of each labelled clip, or twice as many of a long one


# On a Zen 3 core, a scene takes as long as ten steps, so neither core waits long for the other.
ROUNDS = (
    Round(0, 60),
    Round(600, 60),
    Round(1_400, 150),
    Round(2_800, 300),
    Round(4_000, 410),
    Round(8_000, 0, 16),
    Round(3_600, 370),
    Round(3_000, 310),
    Round(3_000, 0),
)
FURTHER_ROUNDS = (Round(0, 700, 16), Round(3_000, 380), Round(3_000, 380), Round(3_000, 0))
RATE, FURTHER_RATE = 0.007, 0.0012
FIRST_SEED = 10_000  # the tests and the benchmarks use lower ones
FAMILIES = ("rich", "plain", "empty", "rich", "plain", "long", "rich", "plain", "empty", "traffic")
SHARES = {"rich": 0.7, "plain": 0.45, "long": 0.2, "empty": 0.45, "traffic": 0.35}  # of the crops,
LABELLED_SHARE = 2.2  # and that of the labelled clips beside them
ANCHORED: dict[Hashable, float] = {"plain": 3, "empty": 1}  # where --start's answers are kept

Gathered = list[tuple[Hashable, Future[list[Example]]]]  # by family, or by a clip's fold


class Lesson(NamedTuple):
    """What a round learns from, and at what rates."""

    pool: Pool
    rates: np.ndarray
    seed: int
    start: UNet | None

    def crops(self, left_out: int | None) -> Crops:
        seen = [fold for fold in range(labels.FOLDS) if fold != left_out and self.pool.get(fold)]
        shares: dict[Hashable, float] = {fold: LABELLED_SHARE / len(seen) for fold in seen}
        return self.pool.crops(SHARES | shares, np.random.default_rng(self.seed))


def teach(network: UNet, lessons: list[Lesson], path: Path, left_out: int | None = None) -> None:
    """Train a network, perhaps without one fold's clips, and write it to `path`."""
    for lesson in lessons:
        kept = lesson.pool.crops(ANCHORED, np.random.default_rng(lesson.seed))
        anchor = Anchor(lesson.start, kept) if lesson.start else None
        loss = fit(network, lesson.crops(left_out), lesson.rates, anchor)
        print(f"{time.strftime('%X')} {path.name}: loss {loss:.3f}", flush=True)
    export(network, lessons[-1].crops(left_out)(64, 8, 10)[0].float(), path)


def rates_of(rounds: list[Round], rate: float) -> list[np.ndarray]:
    """The rate warms up, stays for a third of the steps, and then falls to nothing."""
    ends = np.cumsum([each.steps for each in rounds])
    steps = np.arange(ends[-1])
    shares = np.minimum((steps + 1) / 50, 1.5 * (1 - steps / ends[-1])).clip(max=1)
    return np.split(rate * shares, ends[:-1])


def train(
    rounds: list[Round], folders: list[Path], driver: gathering.Driver, out: Path
) -> tuple[UNet, list[Lesson]]:
    """Write the network that has seen every clip. Returns that network as it was before it saw
    any, and the lessons that it had after. It starts from the driver's weights, if it has any."""
    start = restore(driver.weights) if driver.weights else None
    network, pool = copy.deepcopy(start) or UNet(), Pool()
    schedule = rates_of(rounds, FURTHER_RATE if start else RATE)
    innocent, lessons, seeds = network, [], itertools.count(FIRST_SEED)
    context = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as scratch,
        ProcessPoolExecutor(core_count(), context, gathering.make_way) as workers,
    ):
        for number, (each, rates) in enumerate(zip(rounds, schedule, strict=True)):
            gathered: Gathered = []
            for fold in range(labels.FOLDS if each.variants else 0):
                own = [folder for folder in folders if labels.fold_of(folder, folders) == fold]
                gathered.append((fold, workers.submit(driver.from_clips, fold, own, each.variants)))
            for seed in itertools.islice(seeds, each.scenes):
                family = FAMILIES[seed % len(FAMILIES)]
                gathered.append((family, workers.submit(driver.from_scene, seed, family)))
            if each.steps:
                driver = driver._replace(weights=Path(scratch) / f"round{number}.onnx")
                lessons.append(Lesson(pool, rates, number, start))
                teach(network, lessons[-1:], Path(scratch) / f"round{number}.onnx")
            if each.variants:
                innocent, lessons = copy.deepcopy(network), []
            pool = pool.with_more((group, examples.result()) for group, examples in gathered)
        shutil.copyfile(Path(scratch) / f"round{number}.onnx", out)
    return innocent, lessons


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", nargs="*", type=Path)
    parser.add_argument("--out", type=Path, required=True, help="the network that sees every clip")
    either = parser.add_mutually_exclusive_group()  # trained weights may have seen a fold
    either.add_argument("--folds", type=Path, metavar="DIR")
    either.add_argument("--start", type=Path, metavar="ONNX", help="train these weights further")
    parser.add_argument("--only-fold", type=int, choices=range(labels.FOLDS))
    parser.add_argument("--no-subspace", action="store_true", help="train for --ranks 10,10,0")
    parser.add_argument("--share", type=float, default=1.0, help="of the usual scenes and steps")
    options = parser.parse_args(arguments)
    settings, folders = Settings(), labels.find_clips(options.data)
    if options.data and not folders:
        parser.error("no folder there holds a groundtruth folder")
    if options.no_subspace:
        settings = replace(settings, ranks=(*settings.ranks[:2], 0))
    for folder in filter(None, (options.out.parent, options.folds)):
        folder.mkdir(parents=True, exist_ok=True)

    torch.manual_seed(0)
    torch.set_num_threads(1)
    usual = FURTHER_ROUNDS if options.start else ROUNDS
    rounds = [Round(*(math.ceil(options.share * count) for count in each)) for each in usual]
    driver = gathering.Driver(options.start, settings)
    network, lessons = train(rounds, folders, driver, options.out)
    folds = [fold for fold in range(labels.FOLDS) if options.only_fold in (None, fold)]
    with ThreadPoolExecutor() as threads:
        jobs = []
        for fold in folds if options.folds else []:
            path = labels.fold_weights(options.folds, fold)
            jobs.append(threads.submit(teach, copy.deepcopy(network), lessons, path, fold))
        for job in jobs:
            job.result()


if __name__ == "__main__":
    main()
