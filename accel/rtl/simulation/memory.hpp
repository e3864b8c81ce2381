// Simulated memory behind the core's AXI masters, which also checks that they keep AXI's rules.
// WORD_BYTES is the width of a port.
#pragma once

#include <cstdint>
#include <cstring>
#include <deque>
#include <random>

namespace {

constexpr unsigned kOkay = 0, kSlaveError = 2, kDecodeError = 3;

// The fields of their namesakes in memory.py and simulator.py, in order.
struct Conditions {
    uint64_t latency, open_bursts, stall_percent, seed, failing_read, failing_write;
};
struct Traffic {
    uint64_t cycles, bytes_read, bytes_written;
};

struct Request {
    uint64_t address, length, size, kind;
    bool operator==(const Request &) const = default;
};
struct Beat {
    uint8_t bytes[WORD_BYTES];
    uint64_t strobes, last;
    bool operator==(const Beat &) const = default;
};
struct Response {
    uint64_t code, data;
    bool operator==(const Response &) const = default;
};
struct Burst {
    uint64_t address, beats, due;
    unsigned code = kOkay;
};

struct Memory {
    uint8_t *bytes;
    uint64_t size;
    Conditions conditions;
    Traffic traffic{};
    std::minstd_rand random{static_cast<unsigned>(conditions.seed + 1)};
    const char *violation = nullptr;

    void require(bool rule, const char *broken) {
        if (!rule && !violation) violation = broken;
    }

    Burst accept(const Request &request) {
        const uint64_t beats = request.length + 1;
        require(request.kind == 1, "a burst is not incrementing");
        require(1u << request.size == WORD_BYTES, "a beat is not as wide as the port");
        require(beats <= 16, "a burst is longer than the 16 beats that the IP declares, and AXI3 takes");
        require(request.address % WORD_BYTES == 0, "a burst is misaligned");
        require(request.address % 4096 + beats * WORD_BYTES <= 4096, "a burst crosses 4 KB");
        return {request.address, beats, traffic.cycles + conditions.latency};
    }

    unsigned code(uint64_t address, uint64_t failing) const {
        if (address + WORD_BYTES > size) return kDecodeError;
        return address / WORD_BYTES == failing / WORD_BYTES ? kSlaveError : kOkay;
    }
};

// Stalls come in runs, mostly short, and now and then long enough to fill every queue.
class Stall {
    uint64_t until = 0;

public:
    bool operator()(Memory &memory) {
        const uint64_t percent = memory.conditions.stall_percent, now = memory.traffic.cycles;
        if (percent && now >= until && memory.random() % 100 < percent)
            until = now + (memory.random() % 64 ? 1 : memory.random() % 128);
        return now < until;
    }
};

// A channel that the core drives: once valid, it must hold still until it is taken.
template <class Payload> class Offer {
    bool waiting = false;
    Payload held{};

public:
    bool taken(Memory &memory, bool valid, bool ready, const Payload &payload) {
        if (waiting) {
            memory.require(valid, "valid fell before ready");
            memory.require(payload == held, "a payload changed before ready");
        }
        waiting = valid && !ready;
        if (waiting) held = payload;
        return valid && ready;
    }
};

// Ports are driven before each edge and observed at it, so none answers within a cycle.
struct ReadPort {
    std::deque<Burst> bursts;
    Offer<Request> requests;
    Stall address_stall, data_stall;
    bool ready = false, valid = false, last = false;
    unsigned code = kOkay;
    uint8_t data[WORD_BYTES]{};

    void drive(Memory &memory) {
        ready = !address_stall(memory) && bursts.size() < memory.conditions.open_bursts;
        if (valid) return;
        if (data_stall(memory) || bursts.empty() || bursts.front().due > memory.traffic.cycles) return;
        const Burst &burst = bursts.front();
        valid = true;
        last = burst.beats == 1;
        code = memory.code(burst.address, memory.conditions.failing_read);
        if (code == kOkay) std::memcpy(data, memory.bytes + burst.address, WORD_BYTES);
    }

    void observe(Memory &memory, bool request_valid, const Request &request, bool data_ready) {
        if (valid && data_ready) {
            valid = false;
            memory.traffic.bytes_read += WORD_BYTES;
            bursts.front().address += WORD_BYTES;
            if (--bursts.front().beats == 0) bursts.pop_front();
        }
        if (requests.taken(memory, request_valid, ready, request)) bursts.push_back(memory.accept(request));
    }
};

// Data reaches memory only with its response, so a core that does not wait for one reads stale data.
struct WritePort {
    std::deque<Burst> bursts, written;
    std::deque<Beat> early, beats;  // data may come before its address
    uint64_t received = 0;
    Offer<Request> requests;
    Offer<Beat> offers;
    Stall address_stall, data_stall, response_stall;
    bool address_ready = false, data_ready = false, valid = false;
    unsigned code = kOkay;

    void drive(Memory &memory) {
        const bool room = bursts.size() + written.size() < memory.conditions.open_bursts;
        address_ready = !address_stall(memory) && room;
        data_ready = !data_stall(memory) && early.size() < 4;
        if (valid) return;
        if (response_stall(memory) || written.empty() || written.front().due > memory.traffic.cycles) return;
        valid = true;
        code = kOkay;
        for (uint64_t beat = 0; beat < written.front().beats; beat++, beats.pop_front()) {
            const uint64_t address = written.front().address + beat * WORD_BYTES;
            if (const unsigned fault = memory.code(address, memory.conditions.failing_write)) code = fault;
            else
                for (unsigned byte = 0; byte < WORD_BYTES; byte++)
                    if (beats.front().strobes >> byte & 1) memory.bytes[address + byte] = beats.front().bytes[byte];
        }
    }

    void observe(Memory &memory, bool request_valid, const Request &request, bool beat_valid,
                 const Beat &beat, bool response_ready) {
        if (valid && response_ready) {
            valid = false;
            written.pop_front();
        }
        if (requests.taken(memory, request_valid, address_ready, request)) bursts.push_back(memory.accept(request));
        if (offers.taken(memory, beat_valid, data_ready, beat)) early.push_back(beat);
        for (; !bursts.empty() && !early.empty(); early.pop_front()) {
            const bool last = ++received == bursts.front().beats;
            memory.require(early.front().last == last, "wlast disagrees with the burst's length");
            memory.traffic.bytes_written += WORD_BYTES;
            beats.push_back(early.front());
            if (last) {
                written.push_back({bursts.front().address, received, memory.traffic.cycles + memory.conditions.latency});
                bursts.pop_front();
                received = 0;
            }
        }
    }
};

}  // namespace
