"""Train the network that decides the masks.

    python -m eval.video.training.train DATA... --out apps/bgsub/model/network.onnx [--folds DIR]

It learns from generated scenes in rounds, each with examples from a model that the last round's
network drove. Then it goes on with those and the labelled clips under DATA, laid out as
`eval.video.masks` reads them. With --folds it also writes DIR/fold0.onnx to fold2.onnx, each of
which has seen no clip of its fold, for `eval.video.masks --folds DIR`.

It needs the `train` extra, about 12 GB of memory, and a processor with bfloat16 to be quick.
"""

import argparse
import copy
import itertools
import multiprocessing
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch

from accel.cores import core_count
from bgsub.model import network as shipped
from bgsub.settings import Settings
from eval.video import labels
from eval.video.training import clips, examples
from eval.video.training.examples import Example
from eval.video.training.fitting import Pool, fit
from eval.video.training.unet import UNet, export

FIRST_SEED = 10_000  # the tests and the benchmarks use lower ones
# Scenes to gather, and meanwhile the steps to take on those gathered before, with their rate.
ROUNDS = (
    (100, 0, 0.0),
    (40, 1_200, 0.007),
    (350, 1_800, 0.007),
    (900, 9_000, 0.007),
    (300, 14_000, 0.005),
)
PLAIN_ROUND = 500, 1_200, 700  # plain scenes, steps on them for a better driver, and more scenes
LAST_STEPS, LAST_RATE = 8_000, 0.003
VARIANTS = 12  # of each labelled clip, and twice as many of a long one
HINTED_VARIANTS = 4
EXAMPLES = 7  # from each scene or variant


def _driver(weights: Path | None) -> shipped.Network:
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    return examples.by_threshold if weights is None else shipped.load(weights)


def from_scene(
    weights: Path | None, settings: Settings, seed: int, *, plain: bool = False
) -> list[Example]:
    network, rng = _driver(weights), np.random.default_rng([seed, 2])
    clip = clips.generated(seed, plain=plain)
    if not plain and rng.random() < 0.1:
        clip = clips.with_mock_hints(clip, rng)
    return examples.collect(clip, network, settings, EXAMPLES, rng, mistakes=EXAMPLES * plain)


def from_clip(weights: Path, settings: Settings, share: float, folder: Path) -> list[Example]:
    network, clip = _driver(weights), clips.labelled(folder)
    rng = np.random.default_rng(clip.samples.shape)
    sources = [clip] * round(share * VARIANTS * (2 if len(clip.samples) > 200 else 1))
    if len(clips.marked(clip.notes[: examples.HINTED_FRAMES])):
        sources += [examples.with_hints(clip, folder, network)] * round(share * HINTED_VARIANTS)
    variants = (clips.variant(each, rng, int(rng.choice([60, 60, 250]))) for each in sources)
    return [
        e for each in variants for e in examples.collect(each, network, settings, EXAMPLES, rng)
    ]


def _trained(network: UNet, pools: list[Pool], steps: int, rate: float) -> UNet:
    network = copy.deepcopy(network)
    loss = fit(network, pools, max(2, steps), rate, np.random.default_rng(steps))
    print(f"{time.strftime('%X')} loss {loss:.3f} after {steps} steps", flush=True)
    return network


def pretrain(
    folders: list[Path], settings: Settings, share: float, scratch: Path
) -> tuple[UNet, Pool, Pool, Pool]:
    """A network that knows generated scenes alone, and examples: of those, of plain scenes, and of
    each labelled clip.

    While one round is learnt, the network of the round before gathers the next one's examples.
    """
    torch.manual_seed(0)
    network, pool, weights = UNet(), list[Example](), None
    seeds = itertools.count(FIRST_SEED)

    def gather(count: int, weights: Path | None, *, plain: bool = False) -> Iterator[Example]:
        chosen = itertools.islice(seeds, max(2, round(share * count)))
        collect = partial(from_scene, weights, settings, plain=plain)
        return itertools.chain.from_iterable(workers.map(collect, chosen))

    with ProcessPoolExecutor(core_count(), multiprocessing.get_context("spawn")) as workers:
        for number, (count, steps, rate) in enumerate(ROUNDS):
            gathered = gather(count, weights)
            if number == len(ROUNDS) - 1 and weights is not None:
                real = workers.map(partial(from_clip, weights, settings, share), folders)
            if pool:
                network = _trained(network, [[pool]], round(share * steps), rate)
                export(network, weights := scratch / f"round{number}.onnx")
            pool += gathered
        first, steps, second = PLAIN_ROUND
        plain = list(gather(first, weights, plain=True))
        driver = _trained(network, [[plain]], round(share * steps), LAST_RATE)
        export(driver, weights := scratch / "plain.onnx")
        plain += gather(second, weights, plain=True)
        return network, [pool], [plain], list(real)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", nargs="*", type=Path)
    parser.add_argument("--out", type=Path, help="for the network that has seen every clip")
    parser.add_argument("--folds", type=Path, metavar="DIR")
    parser.add_argument("--only-fold", type=int, choices=range(labels.FOLDS))
    parser.add_argument("--no-subspace", action="store_true", help="train for --ranks 10,10,0")
    parser.add_argument("--share", type=float, default=1.0, help="of the usual scenes and steps")
    options = parser.parse_args(arguments)
    if not options.out and not options.folds:
        parser.error("give --out, --folds or both")
    settings, folders = Settings(), labels.find_clips(options.data)
    if options.no_subspace:
        settings = replace(settings, ranks=(*settings.ranks[:2], 0))

    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        network, pool, plain, real = pretrain(folders, settings, options.share, Path(scratch))
    targets: dict[int | None, Path] = {None: options.out} if options.out else {}
    for fold in range(labels.FOLDS):
        if options.folds and options.only_fold in (None, fold):
            targets[fold] = labels.fold_weights(options.folds, fold)

    def finished(left_out: int | None) -> UNet:
        pairs = zip(folders, real, strict=True)
        seen = [each for clip, each in pairs if each and labels.fold_of(clip, folders) != left_out]
        pools = [pool, seen or pool, pool, seen or pool, plain]
        return _trained(network, pools, round(options.share * LAST_STEPS), LAST_RATE)

    with ThreadPoolExecutor(core_count()) as threads:
        networks = list(threads.map(finished, targets))
    for path, each in zip(targets.values(), networks, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        export(each, path)


if __name__ == "__main__":
    main()
