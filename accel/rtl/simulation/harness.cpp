// The core's surroundings in simulation: a host on its control port, and memory.hpp on its masters.
// The driver's side of this is simulator.py.
//
// "core.cc" is Yosys's translation of the Verilog. "ports.h" defines WORD_BYTES, WRITING_PORT,
// and READING_PORTS(X), which applies X to the name of each master.

#include <cstdint>
#include <cstring>

#include <cxxrtl/cxxrtl.h>

// No memory of the core has two write ports, so priorities do not matter.
template <size_t Bits>
CXXRTL_ALWAYS_INLINE void write_word(cxxrtl::memory<Bits> &memory, size_t index, const cxxrtl::value<Bits> &data,
                                     const cxxrtl::value<Bits> &mask, int priority) {
    if (!mask.is_zero()) memory.write_queue.push_back({index, data, mask, priority});
}

#include "core.cc"
#include "ports.h"
#include "memory.hpp"

namespace {

constexpr unsigned kControlTimeout = 1000;  // cycles

// An output as it was at the clock edge: registers are only updated by commit().
template <size_t Bits> const cxxrtl::value<Bits> &sample(const cxxrtl::value<Bits> &v) { return v; }
template <size_t Bits> const cxxrtl::value<Bits> &sample(const cxxrtl::wire<Bits> &w) { return w.curr; }
template <class Port> uint64_t number(const Port &port) { return sample(port).template get<uint64_t>(); }

#define PIN(port, signal) PIN_(port, signal)
#define PIN_(port, signal) core.p_##port##__##signal
#define CONTROL(signal) PIN(s__axi__control, signal)
#define REQUEST(port, x) \
    Request{number(PIN(port, x##addr)), number(PIN(port, x##len)), number(PIN(port, x##size)), number(PIN(port, x##burst))}

struct Simulation {
    Memory memory;
    cxxrtl_design::p_rhosvd__rtl core;
#define DECLARE(port) ReadPort port;
    READING_PORTS(DECLARE)
    WritePort writing;
    Offer<Response> read_responses, write_responses;
    Stall control_stalls[5];
    uint32_t response = 0;

    void reset() {
        core.p_ap__rst__n.set(false);
        for (int cycle = 0; cycle < 16; cycle++) {
            core.eval();
            core.commit();
        }
        core.p_ap__rst__n.set(true);
    }

    void cycle() {
        drive_masters();
        CONTROL(rready).set(!control_stalls[0](memory));
        CONTROL(bready).set(!control_stalls[1](memory));
        core.eval();
        observe_masters();
        observe_control();
        core.commit();
        memory.traffic.cycles++;
    }

    void drive_masters() {
#define DRIVE(port)                                            \
    port.drive(memory);                                        \
    PIN(port, arready).set(port.ready);                        \
    PIN(port, rvalid).set(port.valid);                         \
    PIN(port, rlast).set(port.last);                           \
    PIN(port, rresp).set(port.code);                           \
    std::memcpy(PIN(port, rdata).data, port.data, WORD_BYTES);
        READING_PORTS(DRIVE)
        writing.drive(memory);
        PIN(WRITING_PORT, awready).set(writing.address_ready);
        PIN(WRITING_PORT, wready).set(writing.data_ready);
        PIN(WRITING_PORT, bvalid).set(writing.valid);
        PIN(WRITING_PORT, bresp).set(writing.code);
    }

    void observe_masters() {
#define OBSERVE(port) port.observe(memory, number(PIN(port, arvalid)), REQUEST(port, ar), number(PIN(port, rready)));
        READING_PORTS(OBSERVE)
        Beat beat{{}, number(PIN(WRITING_PORT, wstrb)), number(PIN(WRITING_PORT, wlast))};
        std::memcpy(beat.bytes, sample(PIN(WRITING_PORT, wdata)).data, WORD_BYTES);
        writing.observe(memory, number(PIN(WRITING_PORT, awvalid)), REQUEST(WRITING_PORT, aw),
                        number(PIN(WRITING_PORT, wvalid)), beat, number(PIN(WRITING_PORT, bready)));
    }

    // The host's side of one transfer: what it has yet to hand over, and what it waits for.
    bool read_address_due = false, write_address_due = false, write_data_due = false;
    bool reading = false, storing = false;

    void observe_control() {
        const Response read{number(CONTROL(rresp)), number(CONTROL(rdata))}, stored{number(CONTROL(bresp)), 0};
        const bool read_valid = number(CONTROL(rvalid)), stored_valid = number(CONTROL(bvalid));
        memory.require(!read_valid || (reading && !read_address_due), "rvalid rose before its address");
        memory.require(!stored_valid || (storing && !write_address_due && !write_data_due),
                       "bvalid rose before its address and data");
        if (read_responses.taken(memory, read_valid, number(CONTROL(rready)), read)) {
            reading = false;
            response = read.data;
        }
        if (write_responses.taken(memory, stored_valid, number(CONTROL(bready)), stored)) storing = false;
        if (number(CONTROL(arvalid)) && number(CONTROL(arready))) read_address_due = false;
        if (number(CONTROL(awvalid)) && number(CONTROL(awready))) write_address_due = false;
        if (number(CONTROL(wvalid)) && number(CONTROL(wready))) write_data_due = false;
    }

    void offer(cxxrtl::value<1> &valid, bool due, Stall &stall) { valid.set(due && (number(valid) || !stall(memory))); }

    void transfer() {
        for (unsigned waited = 0; (reading || storing) && !memory.violation; waited++) {
            offer(CONTROL(arvalid), read_address_due, control_stalls[2]);
            offer(CONTROL(awvalid), write_address_due, control_stalls[3]);
            offer(CONTROL(wvalid), write_data_due, control_stalls[4]);
            cycle();
            memory.require(waited < kControlTimeout, "the control port did not answer");
        }
    }

    uint32_t read(uint32_t offset) {
        CONTROL(araddr).set(offset);
        reading = read_address_due = true;
        transfer();
        return response;
    }

    void write(uint32_t offset, uint32_t value) {
        CONTROL(awaddr).set(offset);
        CONTROL(wdata).set(value);
        CONTROL(wstrb).set(0xFu);
        storing = write_address_due = write_data_due = true;
        transfer();
    }
};

}  // namespace

extern "C" {

void *create(uint8_t *bytes, uint64_t size, const Conditions *conditions) {
    auto *simulation = new Simulation{{bytes, size, *conditions}};
    simulation->reset();
    return simulation;
}

void destroy(Simulation *simulation) { delete simulation; }

// Reads a register until it has a bit of `mask`, or `cycles` have passed.
uint32_t watch(Simulation *simulation, uint32_t offset, uint32_t mask, uint64_t cycles) {
    const Memory &memory = simulation->memory;
    const uint64_t end = memory.traffic.cycles + cycles;
    uint32_t value;
    do value = simulation->read(offset);
    while (!(value & mask) && memory.traffic.cycles < end && !memory.violation);
    return value;
}

void store(Simulation *simulation, uint32_t offset, uint32_t value) { simulation->write(offset, value); }

const char *violation(const Simulation *simulation) { return simulation->memory.violation; }

const Traffic *traffic(const Simulation *simulation) { return &simulation->memory.traffic; }
}
