// Fetching a command, checking it, and handing it to its unit.
#pragma once

#include "jacobi.hpp"
#include "layout.hpp"
#include "norm.hpp"
#include "qr.hpp"
#include "ttmc.hpp"

constexpr uint32_t CAPABILITIES = 1u << OPCODE_MODE_PRODUCT | 1u << OPCODE_CONTRACT |
                                  1u << OPCODE_SQUARED_NORM | 1u << OPCODE_SQUARED_DISTANCE |
                                  1u << OPCODE_ORTHONORMALISE | 1u << OPCODE_EIGENVECTORS;

inline Command fetch(const uint32_t *port, uint64_t byte_address) {
#pragma HLS inline off
  uint32_t words[COMMAND_WORDS];
#pragma HLS array_partition variable=words type=complete
burst:
  for (uint32_t i = 0; i < COMMAND_WORDS; ++i) {
#pragma HLS pipeline II=1
    words[i] = port[byte_address / sizeof(uint32_t) + i];
  }
  return decode(words);
}

// Within this limit, every offset into a tensor fits in 32 bits.
inline bool holds(uint32_t outer, uint32_t length, uint32_t inner) {
#pragma HLS inline off
  const uint64_t fibres = static_cast<uint64_t>(outer) * inner;
  return fibres > 0 && length > 0 && fibres <= MAX_ELEMENTS && fibres * length <= MAX_ELEMENTS;
}

inline bool sizes_fit(const Command &c) {
#pragma HLS inline
  switch (c.opcode) {
    case OPCODE_MODE_PRODUCT:
    case OPCODE_CONTRACT:
      return holds(c.outer, c.length, c.inner) && holds(c.outer, c.width, c.inner) &&
             holds(1, c.length, c.width);
    case OPCODE_ORTHONORMALISE:
      return c.width > 0 && c.width <= c.length && c.width <= MAX_RANK && c.length <= MAX_QR_LENGTH;
    case OPCODE_EIGENVECTORS:
      return c.width > 0 && c.width <= c.length && c.length <= MAX_RANK;
    default:
      return holds(c.outer, c.length, c.inner);
  }
}

inline uint32_t check(const Command &c) {
#pragma HLS inline
  const uint32_t known_flags = c.opcode == OPCODE_MODE_PRODUCT ? FLAG_TRANSPOSED : 0;
  if (c.opcode >= 32 || !(CAPABILITIES >> c.opcode & 1) || (c.flags & ~known_flags)) {
    return STATUS_BAD_OPCODE;
  }
  if (c.left_type != TYPE_FLOAT32 || c.right_type != TYPE_FLOAT32 ||
      c.result_type != TYPE_FLOAT32) {
    return STATUS_BAD_TYPE;
  }
  if ((c.left | c.right | c.result | c.extra) % sizeof(Beat)) {
    return STATUS_BAD_ADDRESS;
  }
  return sizes_fit(c) ? STATUS_OK : STATUS_BAD_SIZE;
}

inline uint64_t word_at(uint64_t byte_address) {
#pragma HLS inline
  return byte_address / sizeof(float);
}

inline Product as_product(const Command &c) {
#pragma HLS inline
  const uint32_t fibres = c.outer * c.inner;
  const Unfolding tensor = {word_at(c.left), c.length, c.inner};
  if (c.opcode == OPCODE_CONTRACT) {
    const Unfolding other = {word_at(c.right), c.width, c.inner};
    const Unfolding matrix = {word_at(c.result), c.length, c.width};
    return {tensor, other, matrix, c.length, c.width, fibres, true};
  }
  const Unfolding factor = {word_at(c.right), c.length, c.flags & FLAG_TRANSPOSED ? 1 : c.width};
  const Unfolding reduced = {word_at(c.result), c.width, c.inner};
  return {factor, tensor, reduced, c.width, fibres, c.length, false};
}

// Each unit is called from one place, so that it is built once.
inline uint32_t execute(const Beat *first_port, const Beat *second_port, Beat *beat_port,
                        float *word_port, const Command &c) {
#pragma HLS inline
  const uint64_t left = word_at(c.left), result = word_at(c.result), extra = word_at(c.extra);
  switch (c.opcode) {
    case OPCODE_MODE_PRODUCT:
    case OPCODE_CONTRACT:
      ttmc(first_port, second_port, beat_port, word_port, as_product(c));
      return STATUS_OK;
    case OPCODE_ORTHONORMALISE:
      orthonormalise(first_port, word_port, {left, result, extra, c.length, c.width});
      return STATUS_OK;
    case OPCODE_EIGENVECTORS:
      return eigenvectors(first_port, word_port, {left, result, extra, c.length, c.width})
                 ? STATUS_OK
                 : STATUS_NOT_CONVERGED;
    default:
      const bool subtract = c.opcode == OPCODE_SQUARED_DISTANCE;
      word_port[result] =
          sum_of_squares(first_port, second_port, left, subtract ? word_at(c.right) : left,
                         subtract, c.outer * c.length * c.inner);
      return STATUS_OK;
  }
}
