"""Train the network that decides the masks.

    python -m eval.video.training.train DATA... --out apps/bgsub/model/network.onnx [--folds DIR]

It learns from generated scenes in rounds, each with examples from a model that the last round's
network drove. Then it goes on with those and the labelled clips under DATA, laid out as
`eval.video.masks` reads them. With --folds it also writes DIR/fold0.onnx to fold2.onnx, each of
which has seen no clip of its fold, for `eval.video.masks --folds DIR`.

--state FILE keeps the network that knows generated scenes alone. A run that finds that file goes on
from it with new scenes.

It needs the `train` extra, about 12 GB of memory times --share, and bfloat16 to be quick.
"""

import argparse
import copy
import itertools
import multiprocessing
import tempfile
import time
from collections.abc import Hashable
from concurrent.futures import Future, ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import torch

from accel.cores import core_count
from bgsub.settings import Settings
from eval.video import labels
from eval.video.training import gathering
from eval.video.training.examples import Example
from eval.video.training.export import export
from eval.video.training.fitting import fit
from eval.video.training.pool import Crops, Pool
from eval.video.training.unet import UNet

FIRST_SEED = 10_000  # the tests and the benchmarks use lower ones
# Scenes to gather, and meanwhile the steps to take on those gathered before.
ROUNDS = ((60, 0), (50, 600), (120, 1_200), (250, 2_500), (400, 4_000), (450, 5_000), (500, 5_000))
LATER_ROUNDS = ((700, 0), (1_100, 11_000))  # of a run that goes on from another
LAST_ROUND = 11_000  # steps, while the labelled clips are gathered
LAST_STEPS = 4_000  # with those clips
RATE, LAST_RATE = 0.007, 0.0025
WAY_BACK = 0.35
FAMILIES = ("rich", "plain", "rich", "long", "rich", "plain", "rich")  # in turn
VARIANTS = 14  # of each labelled clip, and twice as many of a long one
SHARES: dict[Hashable, float] = {"rich": 0.6, "plain": 0.3, "long": 0.15}  # weights of the crops,
LABELLED_SHARE = 0.6  # and that of the labelled clips beside them

Gathered = list[tuple[Hashable, Future[list[Example]]]]


def write(network: UNet, crops: Crops, path: Path, loss: float) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    export(network, crops(64, 8, 10)[0].float(), path)
    print(f"{time.strftime('%X')} {path.name}: loss {loss:.3f}", flush=True)


def finish(network: UNet, crops: Crops, steps: int, path: Path) -> None:
    """Go on boldly with labelled clips, then go some way back, or light would pass for objects."""
    final = copy.deepcopy(network)
    loss = fit(final, crops, steps, LAST_RATE, bold=True)
    for weight, earlier in zip(final.parameters(), network.parameters(), strict=True):
        weight.data.lerp_(earlier.data, WAY_BACK)
    write(final, crops, path, loss)


def pretrain(
    folders: list[Path], settings: Settings, options: argparse.Namespace, scratch: Path
) -> tuple[UNet, Pool]:
    """A network that knows generated scenes alone, and examples of those and of each fold.

    While one round is learnt, the network of the round before gathers the next one's examples.
    """

    def scaled(count: int) -> int:
        return max(2, round(options.share * count))

    network, driver = UNet().to(options.device), gathering.Driver(None, settings)
    seeds, rounds = itertools.count(FIRST_SEED), list(ROUNDS)
    if options.state and options.state.exists():
        weights, model, seed = torch.load(options.state)
        network.load_state_dict(weights)
        (path := scratch / "earlier.onnx").write_bytes(model)
        seeds, rounds = itertools.count(seed), list(LATER_ROUNDS)
        driver = driver._replace(weights=path)
    runs = sum(scaled(scenes) for scenes, _ in rounds) + 2 * scaled(VARIANTS) * len(folders)
    pool = Pool(runs * gathering.EXAMPLES, options.device)

    def learn_during(gathered: Gathered, steps: int) -> gathering.Driver:
        path = scratch / f"round{len(list(scratch.glob('*.onnx')))}.onnx"
        if steps:
            crops = pool.crops(SHARES)
            write(network, crops, path, fit(network, crops, scaled(steps), RATE))
        while gathered:  # one at a time, so that no example is held twice
            group, examples = gathered.pop(0)
            pool.add(group, examples.result())
        return driver._replace(weights=path) if steps else driver

    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(core_count(), context, gathering.make_way) as workers:
        kept = [scratch / str(number) for number in range(len(folders))]
        for scenes, steps in rounds:
            gathered: Gathered = []
            if (scenes, steps) == rounds[-1]:
                are_long = workers.map(driver.keep, folders, kept)
            for seed in itertools.islice(seeds, scaled(scenes)):
                family = FAMILIES[seed % len(FAMILIES)]
                gathered.append((family, workers.submit(driver.from_scene, seed, family)))
            driver = learn_during(gathered, steps)
        folds = [labels.fold_of(folder, folders) for folder in folders]
        for clip, fold, is_long in zip(kept, folds, are_long, strict=True):
            donors = [each for each, its in zip(kept, folds, strict=True) if its == fold]
            for seed in itertools.islice(seeds, scaled(VARIANTS) * (1 + is_long)):
                gathered.append((fold, workers.submit(driver.from_clip, seed, clip, donors)))
        driver = learn_during(gathered, LAST_ROUND)
    if options.state and driver.weights:
        torch.save((network.state_dict(), driver.weights.read_bytes(), next(seeds)), options.state)
    return network, pool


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
    parser.add_argument("--state", type=Path, metavar="FILE")
    parser.add_argument("--device", type=torch.device, default="cpu", help="or cuda")
    options = parser.parse_args(arguments)
    if not options.out and not options.folds:
        parser.error("give --out, --folds or both")
    settings, folders = Settings(), labels.find_clips(options.data)
    if options.no_subspace:
        settings = replace(settings, ranks=(*settings.ranks[:2], 0))

    torch.manual_seed(0)
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        network, pool = pretrain(folders, settings, options, Path(scratch))
    torch.set_num_threads(core_count())
    targets: dict[int | None, Path] = {None: options.out} if options.out else {}
    for fold in range(labels.FOLDS):
        if options.folds and options.only_fold in (None, fold):
            targets[fold] = labels.fold_weights(options.folds, fold)
    for left_out, path in targets.items():
        seen = [fold for fold in range(labels.FOLDS) if fold != left_out]
        shares = SHARES | dict.fromkeys(seen, LABELLED_SHARE / len(seen))
        finish(network, pool.crops(shares), round(options.share * LAST_STEPS), path)


if __name__ == "__main__":
    main()
