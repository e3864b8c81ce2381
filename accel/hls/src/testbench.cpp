// Runs every command against plain loops in double precision, on awkward sizes and at the limits.
// Memory outside the arrays is NaN, so a stray read spoils a result, and a stray write is seen.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <random>
#include <vector>

#include "layout.hpp"
#include "top.hpp"

namespace {

constexpr double TOLERANCE = 2e-5;
constexpr size_t GAP = 64;  // floats between arrays

// The memory of one command.
class Bench {
 public:
  Command command = {};

  Bench(uint32_t opcode, uint32_t outer, uint32_t length, uint32_t inner, uint32_t width) {
    command.opcode = opcode;
    command.outer = outer;
    command.length = length;
    command.inner = inner;
    command.width = width;
    reserve(COMMAND_WORDS);
  }

  uint64_t reserve(size_t count) {
    const size_t start = memory_.size();
    memory_.resize(start + (count / GAP + 2) * GAP, NAN);
    is_array_.resize(memory_.size(), false);
    std::fill_n(is_array_.begin() + start, count, true);
    return start * sizeof(float);
  }

  uint64_t random(size_t count) {
    const uint64_t address = reserve(count);
    for (size_t i = 0; i < count; ++i) at(address, i) = generator_() / 2147483648.0f - 1;
    return address;
  }

  float &at(uint64_t address, size_t index) { return memory_[address / sizeof(float) + index]; }

  void expect(double found, double wanted, double scale) {
    const double error = std::fabs(found - wanted) / scale;
    worst_ = std::isnan(error) ? INFINITY : std::max(worst_, error);
  }

  void run() {
    uint32_t words[COMMAND_WORDS] = {};
    encode(command, words);
    uint32_t identity, version, board, capabilities, status, completed;
    Beat *beats = reinterpret_cast<Beat *>(memory_.data());
    rhosvd_hls(words, beats, beats, beats, memory_.data(), 0, 1, &identity, &version, &board,
               &capabilities, &status, &completed);
    expect(status, STATUS_OK, 1);
    expect(completed, 1, 1);
    for (size_t i = 0; i < memory_.size(); ++i) {
      expect(is_array_[i] || std::isnan(memory_[i]), 1, 1);
    }
  }

  bool passed() const {
    if (worst_ > TOLERANCE) {
      std::printf("FAILED: opcode %u, outer %u, length %u, inner %u, width %u: error %g\n",
                  command.opcode, command.outer, command.length, command.inner, command.width,
                  worst_);
    }
    return worst_ <= TOLERANCE;
  }

 private:
  std::vector<float> memory_;
  std::vector<bool> is_array_;
  std::mt19937 generator_;
  double worst_ = 0;
};

bool test_mode_product(uint32_t outer, uint32_t length, uint32_t inner, uint32_t width,
                       bool transposed) {
  Bench b(OPCODE_MODE_PRODUCT, outer, length, inner, width);
  Command &c = b.command;
  c.flags = transposed ? FLAG_TRANSPOSED : 0;
  c.left = b.random(outer * length * inner);
  c.right = b.random(length * width);
  c.result = b.reserve(outer * width * inner);
  b.run();
  for (size_t place = 0; place < outer * width * inner; ++place) {
    const size_t o = place / inner / width, w = place / inner % width, t = place % inner;
    double sum = 0;
    for (size_t i = 0; i < length; ++i) {
      const double weight = b.at(c.right, transposed ? w * length + i : i * width + w);
      sum += weight * b.at(c.left, (o * length + i) * inner + t);
    }
    b.expect(b.at(c.result, place), sum, std::sqrt(length));
  }
  return b.passed();
}

bool test_contract(uint32_t outer, uint32_t length, uint32_t inner, uint32_t width) {
  Bench b(OPCODE_CONTRACT, outer, length, inner, width);
  Command &c = b.command;
  c.left = b.random(outer * length * inner);
  c.right = b.random(outer * width * inner);
  c.result = b.reserve(length * width);
  b.run();
  for (size_t place = 0; place < length * width; ++place) {
    double sum = 0;
    for (size_t fibre = 0; fibre < outer * inner; ++fibre) {
      const size_t o = fibre / inner, t = fibre % inner;
      const double x = b.at(c.left, (o * length + place / width) * inner + t);
      sum += x * b.at(c.right, (o * width + place % width) * inner + t);
    }
    b.expect(b.at(c.result, place), sum, std::sqrt(outer * inner));
  }
  return b.passed();
}

bool test_squares(uint32_t opcode, uint32_t count) {
  Bench b(opcode, 1, count, 1, 0);
  Command &c = b.command;
  c.left = b.random(count);
  c.right = b.random(count);
  c.result = b.reserve(1);
  b.run();
  double sum = 0;
  for (size_t i = 0; i < count; ++i) {
    const double other = opcode == OPCODE_SQUARED_DISTANCE ? b.at(c.right, i) : 0;
    sum += std::pow(b.at(c.left, i) - other, 2);
  }
  b.expect(b.at(c.result, 0), sum, sum);
  return b.passed();
}

// The dot product of column i of one (length, width) matrix with column j of another.
double dot(Bench &b, uint64_t x, size_t i, uint64_t y, size_t j) {
  const size_t width = b.command.width;
  double sum = 0;
  for (size_t row = 0; row < b.command.length; ++row) {
    sum += static_cast<double>(b.at(x, row * width + i)) * b.at(y, row * width + j);
  }
  return sum;
}

void expect_orthonormal(Bench &b) {
  for (size_t i = 0; i < b.command.width; ++i) {
    for (size_t j = 0; j <= i; ++j) {
      b.expect(dot(b, b.command.result, i, b.command.result, j), i == j, 1);
    }
  }
}

// Columns past the rank repeat earlier ones. Each must lie in the span of Q's columns so far.
bool test_qr(uint32_t length, uint32_t width, uint32_t rank) {
  Bench b(OPCODE_ORTHONORMALISE, 0, length, 0, width);
  Command &c = b.command;
  c.left = b.random(length * width);
  c.result = b.reserve(length * width);
  c.extra = b.reserve(width * ceil_divide(length, SCRATCH_ROW) * SCRATCH_ROW);
  for (size_t place = 0; place < length * width; ++place) {
    if (place % width >= rank) b.at(c.left, place) = rank ? b.at(c.left, place - rank) : 0;
  }
  b.run();
  expect_orthonormal(b);
  for (size_t j = 0; j < width; ++j) {
    double kept = 0;
    for (size_t i = 0; i <= j; ++i) kept += std::pow(dot(b, c.result, i, c.left, j), 2);
    b.expect(kept, dot(b, c.left, j, c.left, j), length);
  }
  return b.passed();
}

bool test_eigenvectors(uint32_t size, uint32_t count) {
  Bench b(OPCODE_EIGENVECTORS, 0, size, 0, count);
  Command &c = b.command;
  c.left = b.random(size * size);
  c.result = b.reserve(size * count);
  c.extra = b.reserve(size);
  for (size_t i = 0; i < size; ++i) {
    for (size_t j = 0; j < i; ++j) b.at(c.left, i * size + j) = b.at(c.left, j * size + i);
  }
  b.run();
  expect_orthonormal(b);
  for (size_t i = 1; i < size; ++i) b.expect(b.at(c.extra, i) <= b.at(c.extra, i - 1), 1, 1);
  for (size_t place = 0; place < size * count; ++place) {
    const size_t row = place / count, j = place % count;
    double image = 0;
    for (size_t i = 0; i < size; ++i) {
      image += static_cast<double>(b.at(c.left, row * size + i)) * b.at(c.result, i * count + j);
    }
    b.expect(image, b.at(c.extra, j) * b.at(c.result, place), std::sqrt(size));
  }
  return b.passed();
}

}  // namespace

int main() {
  bool passed = true;
  const uint32_t deep = BLOCKS_PER_SUM * TILE + 1;
  for (const uint32_t size : {1u, TILE - 1, TILE, TILE + 1}) {
    for (const uint32_t inner : {1u, 3u, BURST_WORDS, TILE + 1}) {
      const uint32_t outer = TILE / inner + 2;
      passed &= test_mode_product(outer, size, inner, TILE + 1, false);
      passed &= test_mode_product(outer, TILE + 1, inner, size, true);
      passed &= test_contract(outer, size, inner, TILE + 2 - size);
    }
    passed &= test_qr(size, size, size) & test_qr(size + 2, size, size / 2);
    passed &= test_eigenvectors(smaller(size, MAX_RANK), (size + 1) / 2);
  }
  passed &= test_mode_product(2, deep, 3, 5, false) & test_contract(deep, 5, 2, 3);
  for (const uint32_t count : {1u, CHUNK_BEATS * LANES - 1, CHUNK_BEATS * LANES + 1}) {
    passed &= test_squares(OPCODE_SQUARED_NORM, count);
    passed &= test_squares(OPCODE_SQUARED_DISTANCE, count);
  }
  passed &= test_qr(MAX_QR_LENGTH, 3, 2) & test_qr(MAX_RANK, MAX_RANK, MAX_RANK - 1);
  passed &= test_eigenvectors(MAX_RANK, MAX_RANK);
  std::puts(passed ? "passed" : "FAILED");
  return passed ? 0 : 1;
}
