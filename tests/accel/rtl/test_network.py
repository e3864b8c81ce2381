"""Networks on the core: bit for bit against the NumPy model, and near ONNX's own reference."""

from itertools import product

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import accel
from accel.errors import DeviceError
from accel.rtl.geometry import GEOMETRIES
from accel.rtl.network.graph import read_graph
from accel.rtl.network.layers import modelled
from accel.rtl.network.quantising import quantised
from accel.rtl.network.scheduling import scheduled, tables_of
from accel.rtl.simulation.cycles import estimate
from accel.rtl.simulation.memory import Conditions
from bgsub.model import network
from bgsub.model.evidence import PLANES
from bgsub.settings import TILE
from tests.accel.rtl.cores import TINY, open_core

pytestmark = pytest.mark.fpga

KV260 = GEOMETRIES["kv260"]
NEAREST = {
    "mode": "nearest",
    "coordinate_transformation_mode": "asymmetric",
    "nearest_mode": "floor",
}


class Builder:
    """Each method takes and gives the names of float maps."""

    def __init__(self):
        self.nodes, self.constants, self.rng = [], [], np.random.default_rng(0)
        self.x = self.decoded(self.node("Transpose", "x", perm=[0, 3, 1, 2]), 1 / 40, 128)

    def constant(self, values, dtype=np.float32):
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def node(self, kind, *inputs, **options):
        name = f"map{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], name, **options))
        return name

    def coded(self, values, step, zero):
        return self.node("QuantizeLinear", values, self.constant(step), self.constant(zero, "u1"))

    def decoded(self, levels, step, zero, dtype="u1", **options):
        coding = self.constant(step), self.constant(zero, dtype)
        return self.node("DequantizeLinear", levels, *coding, **options)

    def rounded(self, values, step=1 / 50, zero=0):
        return self.decoded(self.coded(values, step, zero), step, zero)

    def conv(self, source, inputs, outputs, side, stride=1, pad=0, bias=True, **options):
        levels = self.constant(self.rng.integers(-63, 64, (outputs, inputs, side, side)), "i1")
        steps = self.rng.uniform(0.01, 0.03, outputs) / side / inputs**0.5
        weights = self.decoded(levels, steps, np.zeros(outputs), "i1", axis=0)
        biases = [self.constant(self.rng.normal(size=outputs))][:bias]
        return self.node(
            "Conv", source, weights, *biases, strides=[stride] * 2, pads=[pad] * 4, **options
        )

    def model(self, last):
        end = self.node("Transpose", self.coded(last, 1 / 16, 100), perm=[0, 2, 3, 1])
        ends = (("x", [1, "h", "w", 3]), (end, None))
        first, last = ([helper.make_tensor_value_info(n, TensorProto.UINT8, s)] for n, s in ends)
        graph = helper.make_graph(self.nodes, "network", first, last, self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)])


def unet(b):
    one = b.rounded(b.conv(b.x, 3, 6, 2, stride=2))
    two = b.rounded(b.node("Relu", b.conv(one, 6, 19, 3, stride=2, pad=1)))
    across = b.rounded(b.conv(two, 19, 19, 3, pad=1, bias=False), 1 / 25, 120)
    two = b.rounded(b.node("Relu", b.node("Add", two, across)))
    up = b.node("Resize", b.conv(two, 19, 6, 1), "", b.constant([1, 1, 2, 2]), **NEAREST)
    return b.conv(b.rounded(b.conv(b.node("Add", up, one), 6, 3, 3, pad=1)), 3, 2, 1)


def pools(b):
    wide = b.conv(b.node("Add", b.x, b.node("Relu", b.x)), 3, 4, 5, pad=2)
    wide = b.rounded(wide, 1 / 20, 128)
    greatest = b.node("MaxPool", wide, kernel_shape=[2, 2], strides=[2, 2])
    mean = b.node("AveragePool", b.node("Relu", wide), kernel_shape=[2, 2], strides=[2, 2])
    return b.node("Add", b.node("Add", greatest, greatest), mean)


def saturating(b):
    return b.conv(b.rounded(b.conv(b.x, 3, 4, 1), 1 / 400), 4, 4, 3, pad=1)


def built(design):
    builder = Builder()
    return builder.model(design(builder)).SerializeToString()


def images(*sizes, channels=3):
    rng = np.random.default_rng(1)
    return [rng.integers(0, 256, (*size, channels), np.uint8) for size in sizes]


@pytest.mark.parametrize("design", [unet, pools, saturating])
@pytest.mark.parametrize("conditions", [{}, {"latency": 3, "stall_percent": 20}])
def test_images_of_several_sizes_take_one_start(design, conditions):
    model, device = built(design), open_core(**conditions)
    graph = quantised(read_graph(model))
    # The later ones meet what the first left in memory, and the last has maps that leave the chip.
    given = images((8, 72), (4, 4), (12, 8), (44, 36))
    for image, found in zip(given, device.network(model)(given), strict=True):
        np.testing.assert_array_equal(found, modelled(graph, image))
        expected = ReferenceEvaluator(model).run(None, {"x": image[None]})[0][0]
        # With these steps, a value near a half may round the other way.
        np.testing.assert_allclose(found, expected.astype(int), atol=2)
    assert np.ptp(expected) > 10
    assert (device.report()["device_starts"], device.report()["device_ran"]) == (1, ["network"])


@pytest.mark.parametrize("size", [(1, 1), (3, 1), (1, 5), (700, 1)])
def test_a_map_narrower_than_the_pixels_that_share_a_row(tiny, size):
    model, (image,) = built(saturating), images(size)
    (found,) = tiny.network(model)([image])
    np.testing.assert_array_equal(found, modelled(quantised(read_graph(model)), image))


def test_the_kv260_runs_a_network_between_decompositions():
    model, device = built(unet), accel.open_device("rtl-sim")
    run, graph = device.network(model), quantised(read_graph(model))
    for image in images((4, 8), (8, 280)):
        accel.rhosvd(image[:, :8], 2, device=device)
        np.testing.assert_array_equal(run([image])[0], modelled(graph, image))
    assert run([]) == []


def test_maps_that_fit_on_chip_never_reach_memory():
    device = open_core()
    run, simulator = device.network(built(unet)), device.driver.device.simulator
    written = []
    for image in images((8, 16), (44, 36)):
        before = simulator.traffic.bytes_written
        height, width, _ = run([image])[0].shape
        result = height * (width + 2) * TINY.word_bytes  # with its side borders
        written.append((simulator.traffic.bytes_written - before) / result)
    assert written[0] <= 1 and written[1] > 4


def cycles_of(graph, height, width):
    tables = tables_of(graph.layers, KV260)
    commands = scheduled(graph.layers, tables, KV260, height, width).commands
    return sum(estimate(command, KV260, Conditions()).cycles for command in commands)


def test_bgsubs_network_is_the_cpus_and_no_frame_passes_its_cycles():
    model, device = network.WEIGHTS.read_bytes(), accel.open_device("rtl-sim")
    graph = quantised(read_graph(model))
    planes = images((3 * TILE, 4 * TILE), channels=len(PLANES))[0] // 8 + 112
    (found,) = device.network(model)([planes])
    np.testing.assert_array_equal(found, modelled(graph, planes))
    np.testing.assert_array_equal(found, *network.load(network.WEIGHTS)([planes]))
    assert cycles_of(graph, *planes.shape[:2]) == pytest.approx(device.driver.cycles, rel=0.03)

    # `boxes_around` counts each box's tiles and CALL_TILES more, and takes the whole frame if the
    # sum is more than that has. So no boxes cost more than so many of the dearest tiles.
    for (rows, columns), most in {(8, 10): 400_000, (17, 30): 2_000_000}.items():
        sides = ({n for n in (2, 3, 5, 9, side) if n <= side} for side in (rows, columns))
        dearest = max(
            cycles_of(graph, TILE * height, TILE * width) / (height * width + network.CALL_TILES)
            for height, width in product(*sides)
        )
        assert dearest * (rows * columns + network.CALL_TILES) < most


@pytest.mark.parametrize(
    "design",
    [
        lambda b: b.node("Sigmoid", b.x),
        lambda b: b.node("Relu", "x"),
        lambda b: b.node("Transpose", b.x, perm=[0, 1, 3, 2]),
        lambda b: b.decoded(b.coded(b.x, 0.1, 3), 0.1, 4),
        lambda b: b.node("QuantizeLinear", b.x, b.constant(0.1), b.constant(0, "i1")),
        lambda b: b.conv(b.x, 1, 3, 3, group=3),
        lambda b: b.conv(b.x, 3, 3, 3, dilations=[2, 2]),
        lambda b: b.node("Add", b.x, b.constant([1])),
        lambda b: b.node("Resize", b.x, "", b.constant([1, 1, 2, 2]), mode="linear"),
        lambda b: b.node("MaxPool", b.x, kernel_shape=[3, 3]),
    ],
)
def test_what_the_core_lacks_is_named(tiny, design):
    with pytest.raises(DeviceError, match=r"cannot run the network's \w+ node 'map\d'"):
        tiny.network(built(design))


def test_an_image_that_does_not_fit_is_refused(tiny):
    run = tiny.network(built(unet))
    with pytest.raises(ValueError, match="do not fit an image of 6x8"):
        run(images((8, 6)))
    for image in (np.zeros((8, 8, 2), np.uint8), np.zeros((8, 8, 3))):
        with pytest.raises(ValueError, match=r"takes uint8 of \(height, width, 3\)"):
            run([image])


@pytest.mark.parametrize("name", ["cpu", "hls-sim"])
def test_other_devices_leave_a_network_to_their_caller(name):
    assert accel.open_device(name).network(built(unet)) is None
