"""Networks on the core: bit for bit against the NumPy model, and near ONNX's own reference."""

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
from bgsub.model import evidence
from bgsub.model.network import WEIGHTS
from bgsub.settings import TILE
from tests.accel.rtl.cores import open_core

pytestmark = pytest.mark.fpga

LIMIT = 3.0
KV260 = GEOMETRIES["kv260"]
NEAREST = {
    "mode": "nearest",
    "coordinate_transformation_mode": "asymmetric",
    "nearest_mode": "floor",
}


class Builder:
    def __init__(self):
        self.nodes, self.constants, self.rng = [], [], np.random.default_rng(0)

    def constant(self, values):
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(values, np.float32), name))
        return name

    def node(self, kind, *inputs, **options):
        name = f"map{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], name, **options))
        return name

    def conv(self, source, inputs, outputs, side, stride=1, pad=0, bias=True, **options):
        weights = self.rng.normal(size=(outputs, inputs, side, side)) / side / inputs**0.5
        constants = map(self.constant, [weights, self.rng.normal(size=outputs)][: 1 + bias])
        return self.node(
            "Conv", source, *constants, strides=[stride] * 2, pads=[pad] * 4, **options
        )

    def model(self):
        ends = (("x", [1, 3, "h", "w"]), (self.nodes[-1].output[0], None))
        first, last = ([helper.make_tensor_value_info(n, TensorProto.FLOAT, s)] for n, s in ends)
        graph = helper.make_graph(self.nodes, "network", first, last, self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)])


def unet(b):
    one = b.node("Relu", b.conv("x", 3, 6, 2, stride=2))
    two = b.node("Relu", b.conv(one, 6, 19, 3, stride=2, pad=1))
    two = b.node("Relu", b.node("Add", two, b.conv(two, 19, 19, 3, pad=1, bias=False)))
    up = b.node("Resize", b.conv(two, 19, 6, 1), "", b.constant([1, 1, 2, 2]), **NEAREST)
    b.node("DepthToSpace", b.conv(b.node("Add", up, one), 6, 8, 1), blocksize=2, mode="CRD")


def pools(b):
    wide = b.conv(b.node("Add", "x", b.node("Relu", "x")), 3, 5, 5, pad=2)
    greatest = b.node("MaxPool", wide, kernel_shape=[2, 2], strides=[2, 2])
    mean = b.node("AveragePool", b.node("Relu", wide), kernel_shape=[2, 2], strides=[2, 2])
    b.node("Add", b.node("Add", greatest, greatest), mean)


def built(design):
    design(builder := Builder())
    return builder.model()


def images(*sizes):
    rng = np.random.default_rng(1)
    return [rng.uniform(-LIMIT, LIMIT, (3, *size)).astype(np.float32) for size in sizes]


@pytest.mark.parametrize("design", [unet, pools])
@pytest.mark.parametrize("conditions", [{}, {"latency": 3, "stall_percent": 20}])
def test_images_of_several_sizes_take_one_start(design, conditions):
    model, device = built(design), open_core(**conditions)
    network = device.network(model.SerializeToString(), LIMIT)
    graph = quantised(read_graph(model.SerializeToString()), LIMIT)
    given = images((8, 72), (4, 4), (12, 8))  # the later ones meet what the first left in memory
    for image, found in zip(given, network(given), strict=True):
        np.testing.assert_array_equal(found, modelled(graph, image))
        expected = reference(model, image)
        np.testing.assert_allclose(found, expected, atol=2e-3 * abs(expected).max())
    assert (device.report()["device_starts"], device.report()["device_ran"]) == (1, ["network"])


def test_the_kv260_runs_a_network_between_decompositions():
    model, device = built(unet).SerializeToString(), accel.open_device("rtl-sim")
    network, graph = device.network(model, LIMIT), quantised(read_graph(model), LIMIT)
    for image in images((4, 8), (8, 280)):
        accel.rhosvd(image[:, :, :8], 2, device=device)
        np.testing.assert_array_equal(network([image])[0], modelled(graph, image))
    assert network([]) == []


def reference(model, image):
    return ReferenceEvaluator(model).run(None, {"x": image[None]})[0][0]


def test_maps_that_fit_on_chip_never_reach_memory():
    model, device = built(unet), open_core()
    network, simulator = device.network(model.SerializeToString(), LIMIT), device.driver.device
    written = []
    for image in images((8, 16), (32, 96)):
        before = simulator.simulator.traffic.bytes_written
        (found,) = network([image])
        np.testing.assert_allclose(found, reference(model, image), atol=2e-3 * abs(found).max())
        written.append((simulator.simulator.traffic.bytes_written - before) / (2 * found.size))
    assert written[0] < 2  # the result alone, and its border
    assert written[1] > 4


def test_inputs_beyond_the_limit_get_coarser_scales(tiny):
    model, (image,) = built(unet), images((8, 8))
    network = tiny.network(model.SerializeToString(), LIMIT)
    expected = reference(model, 100 * image)
    np.testing.assert_allclose(network([100 * image])[0], expected, atol=5e-3 * abs(expected).max())
    with pytest.raises(ValueError, match="NaN or infinite"):
        network([np.where(image > 2, np.nan, image)])


def test_a_map_that_saturates_is_computed_again_and_leaves_no_trace():
    """No random probe looks like these weights, so they give far more for their own pattern."""
    b, device = Builder(), open_core()
    pattern = b.rng.choice([-1.0, 1.0], (3, 30, 30)).astype(np.float32)
    b.conv(b.node("Conv", "x", b.constant(pattern[None])), 1, 1, 1)
    model = b.model().SerializeToString()
    network, (image,) = device.network(model, LIMIT), images((30, 30))
    (found,) = network([LIMIT * pattern])
    np.testing.assert_allclose(found, reference(b.model(), LIMIT * pattern), rtol=1e-3)
    assert (starts := device.driver.starts) > 1
    fine = modelled(quantised(read_graph(model), LIMIT), image)
    np.testing.assert_array_equal(network([image])[0], fine)
    assert device.driver.starts == starts + 1


def cycles_of(graph, height, width):
    tables = tables_of(graph.layers, KV260)
    commands = scheduled(graph.layers, tables, KV260, height, width).commands
    return sum(estimate(command, KV260, Conditions()).cycles for command in commands)


def test_no_frame_of_bgsub_passes_its_cycles():
    model, device = WEIGHTS.read_bytes(), accel.open_device("rtl-sim")
    graph = quantised(read_graph(model), evidence.LIMIT)
    planes = np.random.default_rng(0).uniform(-1, 1, (len(evidence.PLANES), 3 * TILE, 4 * TILE))
    planes = planes.astype(np.float32)
    (found,) = device.network(model, evidence.LIMIT)([planes])
    np.testing.assert_array_equal(found, modelled(graph, planes))
    assert cycles_of(graph, *planes.shape[1:]) == pytest.approx(device.driver.cycles, rel=0.03)

    assert cycles_of(graph, 128, 160) < 400_000 and cycles_of(graph, 272, 480) < 2_000_000


@pytest.mark.parametrize(
    "design",
    [
        lambda b: b.node("Sigmoid", "x"),
        lambda b: b.conv("x", 1, 3, 3, group=3),
        lambda b: b.conv("x", 3, 3, 3, dilations=[2, 2]),
        lambda b: b.node("Add", "x", b.constant([1])),
        lambda b: b.node("Resize", "x", "", b.constant([1, 1, 2, 2]), mode="linear"),
        lambda b: b.node("MaxPool", "x", kernel_shape=[3, 3]),
        lambda b: b.node("Relu", b.node("DepthToSpace", b.conv("x", 3, 4, 1), blocksize=2)),
    ],
)
def test_what_the_core_lacks_is_named(tiny, design):
    with pytest.raises(DeviceError, match=r"cannot run the network's \w+ node 'map\d'"):
        tiny.network(built(design).SerializeToString(), LIMIT)


def test_an_image_that_does_not_fit_is_refused(tiny):
    network = tiny.network(built(unet).SerializeToString(), LIMIT)
    with pytest.raises(ValueError, match="do not fit an image of 6x8"):
        network(images((8, 6)))
    with pytest.raises(ValueError, match="takes 3 planes"):
        network([np.zeros((2, 8, 8))])


@pytest.mark.parametrize("name", ["cpu", "hls-sim"])
def test_other_devices_leave_a_network_to_their_caller(name):
    assert accel.open_device(name).network(built(unet).SerializeToString(), LIMIT) is None
