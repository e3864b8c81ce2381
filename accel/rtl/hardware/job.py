"""A command as the datapath sees it: one matrix product, and where its three matrices lie.

Seen from a mode, a tensor (outer, length, inner) is a matrix of `length` rows. Each row is `outer`
segments of `inner` values, so no mode needs a transposed copy. When inner is 1, the matrix has
`outer` rows of one segment. A convolution is such a product for each line of an image: a row is one
pixel's patch, with a segment for each line of the patch, and overlaps its neighbours.

Addresses are in words. Every count is held less one.
"""

from amaranth import signed
from amaranth.lib.wiring import Out, Signature

from accel.fpga.layout import Flag
from accel.rtl.geometry import DATA_BITS, Geometry

_UNSEEN = Flag.TRANSPOSED | Flag.SAME_SHIFT  # the decoder and the sequencer deal with these
JOB_FLAGS = {name.lower(): flag for name, flag in Flag.__members__.items() if flag not in _UNSEEN}


def view_signature(geometry: Geometry) -> Signature:
    bits = geometry.word_address_bits
    return Signature(
        {
            "base": Out(bits),
            "pitch": Out(bits),  # the length of a segment
            "step": Out(bits),  # from row to row
            "line": Out(bits),  # from one line's matrix to the next
            "gap": Out(bits),  # words between one segment of a row and the next
        }
    )


def extent_signature(geometry: Geometry) -> Signature:
    return Signature({axis: Out(geometry.length_bits) for axis in ("line", *"mnk")})


def operand_signature(geometry: Geometry) -> Signature:
    """An operand's rows in memory are values of k, unless it is transposed."""
    return Signature({"view": Out(view_signature(geometry)), "transposed": Out(1)})


def job_signature(geometry: Geometry) -> Signature:
    """The rest stays constant from a few cycles before the `start` pulse to the job's end."""
    return Signature(
        {
            "start": Out(1),
            "extent": Out(extent_signature(geometry)),
            "rows": Out(operand_signature(geometry)),
            "columns": Out(operand_signature(geometry)),
            "result": Out(view_signature(geometry)),
            "spread": Out(2),  # a value of the result is 2^spread times as wide as an int16
            **dict.fromkeys(JOB_FLAGS, Out(1)),
            "convolving": Out(1),
            **dict.fromkeys(("least", "most"), Out(signed(DATA_BITS))),  # of an int16 result
            "shift": Out(range(geometry.max_shift + 1)),
        }
    )
