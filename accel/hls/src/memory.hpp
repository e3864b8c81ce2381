// How the units see DDR. Every port starts at address 0, and an address here counts floats.
#pragma once

#include <cstdint>

#include "config.hpp"

// What a wide port moves in a cycle.
struct Beat {
  float lane[LANES];
};

inline uint32_t ceil_divide(uint32_t dividend, uint32_t divisor) {
#pragma HLS inline
  return (dividend + divisor - 1) / divisor;
}

inline uint32_t smaller(uint32_t a, uint32_t b) {
#pragma HLS inline
  return a < b ? a : b;
}

inline uint32_t larger(uint32_t a, uint32_t b) {
#pragma HLS inline
  return a > b ? a : b;
}

// One float, outside any burst.
inline float read_word(const Beat *port, uint64_t address) {
#pragma HLS inline
  const Beat beat = port[address / LANES];
  return beat.lane[address % LANES];
}
