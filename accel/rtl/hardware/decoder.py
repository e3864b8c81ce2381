"""Checks a command, and turns it into a job."""

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib.wiring import Component, In, Out, PureInterface, Signature

from accel.fpga.layout import COMMAND, FIELDS, ElementType, Flag, Opcode, Status
from accel.rtl.geometry import BURST_BEATS, DATA_BITS, LAYER_SHIFT, Geometry, log2
from accel.rtl.hardware.basis.gram_schmidt import basis_signature
from accel.rtl.hardware.job import JOB_FLAGS, job_signature
from accel.rtl.hardware.wires import register

_I16, _I32, _I64 = ElementType.INT16, ElementType.INT32, ElementType.INT64
_FITTING = Flag.FIT | Flag.SAME_SHIFT
_ON_CHIP = Flag.LEFT_ON_CHIP | Flag.RESULT_ON_CHIP
# For each opcode: its flags, and the types of its left operand and of its result.
OPCODES = {
    Opcode.MODE_PRODUCT: (Flag.TRANSPOSED | Flag.LIMBS | _FITTING, [_I16], [_I16, _I32, _I64]),
    Opcode.CONTRACT: (Flag.UPPER | Flag.SPLIT | _FITTING, [_I16], [_I32, _I64]),
    Opcode.ORTHONORMALISE: (Flag(0), [_I32, _I64], [_I16]),
    Opcode.CONVOLVE: (Flag.BIAS | _ON_CHIP, [_I16], [_I16]),
}
COMMAND_SIGNATURE = Signature(
    {field.name: Out(8 * COMMAND[field.name].itemsize) for field in FIELDS}
)
_SETTLING_CYCLES = 6  # for the registers on either side of the multipliers


def has(command: PureInterface, flag: Flag) -> Value:
    return command.flags[log2(flag.value)]


class Decoder(Component):
    """After `go`, works for a fixed time, then pulses `done`. Its sequencer starts the jobs, and
    sets the shift."""

    def __init__(self, geometry: Geometry) -> None:
        self._geometry = geometry
        super().__init__(
            {
                "command": In(COMMAND_SIGNATURE),
                "go": In(1),
                "done": Out(1),
                "status": Out(range(max(Status) + 1)),
                "job": Out(job_signature(geometry)),
                "basis": Out(basis_signature(geometry)),
            }
        )

    def elaborate(self, platform: None) -> Module:
        m = Module()
        geometry, command, job = self._geometry, self.command, self.job
        bits, lane_bits = geometry.length_bits, log2(geometry.lanes)
        outer, length, inner, width = (
            register(m, (size - 1)[:33])  # a size of zero comes out too large
            for size in (command.outer, command.length, command.inner, command.width)
        )
        last_mode = register(m, inner == 0)
        contracting = register(m, command.opcode == Opcode.CONTRACT)
        convolving = register(m, command.opcode == Opcode.CONVOLVE)
        m.d.sync += job.spread.eq(Cat(command.result_type == _I32, command.result_type == _I64))
        m.d.sync += [getattr(job, name).eq(has(command, flag)) for name, flag in JOB_FLAGS.items()]
        m.d.comb += job.convolving.eq(convolving)
        m.d.sync += job.least.eq(Mux(convolving, command.least, -32768))
        m.d.sync += job.most.eq(Mux(convolving, command.most, 32767))

        # Three products with the words of `inner`, by shifting and adding.
        inner_words = command.inner[lane_bits : bits + 1]
        multiplier = Signal.like(inner_words)
        fibre_words = Signal(bits + 2)
        length_gap, width_gap = Signal.like(job.result.gap), Signal.like(job.result.gap)
        too_many = Signal()
        count = Signal(range(len(multiplier) + _SETTLING_CYCLES))
        m.d.sync += [self.done.eq(0), count.eq(count + 1)]
        go = register(m, self.go, reset=True)
        with m.FSM():
            with m.State("idle"):
                m.d.sync += [multiplier.eq(inner_words), count.eq(0)]
                with m.If(go):
                    m.d.sync += [each.eq(0) for each in (fibre_words, length_gap, width_gap)]
                    m.d.sync += too_many.eq(0)
                    m.next = "multiply"
            with m.State("multiply"):
                for product, factor in (
                    (fibre_words, command.outer[: bits + 1]),
                    (length_gap, length[:bits]),
                    (width_gap, width[:bits]),
                ):
                    m.d.sync += product.eq((product << 1) + Mux(multiplier[-1], factor, 0))
                m.d.sync += multiplier.eq(multiplier << 1)
                m.d.sync += too_many.eq(too_many | fibre_words[bits:].any())
                with m.If(count == len(multiplier) - 1):
                    m.next = "settle"
            with m.State("settle"), m.If(count == len(multiplier) + _SETTLING_CYCLES - 1):
                m.d.sync += self.done.eq(1)
                m.next = "idle"
        fibres = register(m, Mux(last_mode, outer, (fibre_words << lane_bits) - 1).as_unsigned())

        def pitch(size: Value) -> Value:
            return register(m, size[lane_bits:bits] + 1)

        def base(address: Value) -> Value:
            return address[log2(geometry.word_bytes) :]

        def plain(address: Value, pitch: Value, gap: Value | int = 0) -> dict[str, Value | int]:
            return {"base": base(address), "pitch": pitch, "step": pitch, "gap": gap, "line": 0}

        def patches(operand: str) -> dict[str, Value | int]:
            fields = {"pitch": "run", "step": "step", "gap": "gap", "line": "line"}
            view = {name: getattr(command, f"{operand}_{field}") for name, field in fields.items()}
            return view | {"base": base(getattr(command, operand)), "gap": view["gap"].as_signed()}

        def lay_out(rows: dict, columns: dict, result: dict, *extent: Value | int) -> None:
            extents = dict(zip(("line", *"mnk"), extent, strict=True))
            for interface, values in (
                (job.rows.view, rows),
                (job.columns.view, columns),
                (job.result, result),
                (job.extent, extents),
            ):
                m.d.sync += [getattr(interface, name).eq(value) for name, value in values.items()]

        # The left tensor, a tensor with `width` in place of `length`, and a (length, width) matrix.
        length_pitch, width_pitch = pitch(length), pitch(width)
        left_pitch = register(m, Mux(last_mode, length_pitch, inner_words))
        resized_pitch = register(m, Mux(last_mode, width_pitch, inner_words))
        turned = has(command, Flag.TRANSPOSED)
        tensor = plain(command.left, left_pitch, length_gap)
        factor = plain(command.right, Mux(turned, length_pitch, width_pitch))
        product = plain(command.result, resized_pitch << job.spread, width_gap << job.spread)
        with m.If(convolving):
            lay_out(patches("left"), factor, patches("result"), outer, inner, width, length)
        with m.Elif(contracting):
            other = plain(command.right, resized_pitch, width_gap)
            matrix = plain(command.result, width_pitch << job.spread)
            lay_out(tensor, other, matrix, 0, length, width, fibres)
        with m.Elif(last_mode):
            lay_out(tensor, factor, product, 0, fibres, width, length)
        with m.Else():
            lay_out(factor, tensor, product, 0, width, fibres, length)
        m.d.sync += [
            job.rows.transposed.eq(convolving | Mux(contracting, ~last_mode, last_mode | turned)),
            job.columns.transposed.eq(Mux(contracting, ~last_mode, last_mode & turned)),
            self.basis.source.eq(base(command.left)),
            self.basis.target.eq(base(command.result)),
            self.basis.words.eq(fibre_words),
            self.basis.vectors.eq(outer),
            self.basis.length.eq(length),
            self.basis.paired.eq(command.left_type == _I32),
            self.basis.slack.eq(command.slack),
        ]

        ragged = ~last_mode & command.inner[:lane_bits].any()
        finds_basis = command.opcode == Opcode.ORTHONORMALISE
        unfit = (
            (command.bits < 2) | (command.bits >= DATA_BITS << job.spread) | (command.slack == 0)
        )
        size_faults = [
            *(size[bits:].any() for size in (outer, length, inner, width)),
            ~convolving & (fibres[bits:].any() | too_many | ragged),
            convolving & ((command.left_run == 0) | (command.result_run == 0)),
            finds_basis & (outer >= geometry.max_rank),
            finds_basis & (outer > length),
            finds_basis & (last_mode | (inner[lane_bits:] != length[lane_bits:])),
            has(command, Flag.FIT) & unfit,
            convolving & (command.shift > LAYER_SHIFT),
            command.slack[6:].any(),
            command.shift > geometry.max_shift,
        ]
        self._check(m, size_faults, finds_basis)
        return m

    def _check(self, m: Module, size_faults: list[Value], finds_basis: Value) -> None:
        geometry, command = self._geometry, self.command
        bad_flags, bad_types = [], []
        for opcode, (flags, left_types, result_types) in OPCODES.items():
            chosen = register(m, command.opcode == opcode)
            known = command.left_type.matches(*left_types) & command.result_type.matches(
                *result_types
            )
            bad_flags.append(chosen & (command.flags & ~Const(flags.value, 32)).any())
            bad_types.append(chosen & ~known)
        low = log2(geometry.word_bytes)
        addresses = (command.left, command.right, command.result, command.extra)
        faults = {
            Status.BAD_OPCODE: [~command.opcode.matches(*OPCODES), *bad_flags],
            Status.BAD_TYPE: [*bad_types, ~finds_basis & (command.right_type != _I16)],
            Status.BAD_SIZE: size_faults,
            Status.BAD_ADDRESS: [
                *(Cat(each[:low], each[geometry.address_bits :]).any() for each in addresses),
                finds_basis & (command.left | command.result)[: low + log2(BURST_BEATS)].any(),
            ],
        }
        m.d.sync += self.status.eq(Status.OK)
        for status, causes in reversed(faults.items()):
            with m.If(register(m, Cat(causes)).any()):
                m.d.sync += self.status.eq(status)
