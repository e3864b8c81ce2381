"""The decomposition on a GPU, beside TensorLy and a Gram-matrix HOSVD in torch.

python -m eval.core.gpu [--sides 512,1024]

It needs NumPy, SciPy, torch and TensorLy, and runs from a checkout with nothing else installed.
`--device cpu` runs the same code on torch's CPU tensors.
"""

import argparse
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import tensorly
import torch
from tensorly.decomposition import tucker

import accel
from accel.engines.cuda import TorchDevice
from eval.core import tensors
from eval.core.decomposition import RANK, median_seconds
from eval.reporting import write_table


def gram_hosvd(x: torch.Tensor) -> tuple[torch.Tensor, list[torch.Tensor]]:
    core, factors = x, []
    for length in x.shape:
        matrix = core.reshape(length, -1)
        factors.append(torch.linalg.eigh(matrix @ matrix.T).eigenvectors[:, -RANK:].flip(1))
        core = matrix.T @ factors[-1]
    return core.reshape((RANK,) * x.ndim), factors


def relative_error(x: torch.Tensor, result: Any) -> float:
    core, *factors = (torch.as_tensor(part, device=x.device) for part in (result[0], *result[1]))
    residual = tensorly.tucker_to_tensor((core, factors)) - x
    energies = (part.square().sum(-1).double().sum() for part in (residual, x))
    return float(next(energies) / next(energies)) ** 0.5


def rows(side: int, place: torch.device) -> Iterator[dict[str, Any]]:
    host = tensors.decaying((side,) * 3)
    x = torch.from_numpy(host).to(place)
    ranks = [RANK] * 3
    methods: dict[str, Callable[[], Any]] = {
        "rhosvd": lambda: accel.rhosvd(x, ranks),
        "rhosvd, with the transfer": lambda: accel.rhosvd(host, ranks, device=TorchDevice(place)),
        "Gram HOSVD": lambda: gram_hosvd(x),
        "TensorLy, random start, 1 sweep": lambda: tucker(x, ranks, init="random", n_iter_max=1),
        "TensorLy, random start, 2 sweeps": lambda: tucker(x, ranks, init="random", n_iter_max=2),
        "one read (the floor)": x.sum,
    }
    ours = 0.0
    for name, method in methods.items():

        def finished(method: Callable[[], Any] = method) -> Any:
            result = method()
            if place.type == "cuda":
                torch.cuda.synchronize(place)
            return result

        result = finished()
        seconds = median_seconds(finished)
        ours = ours or seconds
        error = "" if isinstance(result, torch.Tensor) else relative_error(x, tuple(result))
        row = {"side": side, "method": name, "ms": 1e3 * seconds, "time / ours": seconds / ours}
        yield row | {"error": error}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sides", default="512,1024")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--out", type=Path, default=Path("results"))
    options = parser.parse_args()
    place = torch.device(options.device)
    if place.type == "cuda":
        if not torch.cuda.is_available():
            sys.exit("error: PyTorch finds no GPU here")
        print(torch.cuda.get_device_name(place))
    tensorly.set_backend("pytorch")
    table = [row for side in options.sides.split(",") for row in rows(int(side), place)]
    write_table(table, options.out / "gpu.tsv")


if __name__ == "__main__":
    main()
