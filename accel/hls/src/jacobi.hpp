// The eigen unit: two-sided Jacobi on a symmetric matrix, in Brent and Luk's parallel order.
//
// A step pairs off all the indices, and rotates every 2 x 2 block from both sides, EIGEN_LANES
// blocks at a time. As each pair of rows leaves, CORDIC finds one angle of the next step from it.
// One index keeps its seat, and the rest move one seat round the table, so that in a sweep each
// meets every other:
//
//     top       0 <- 1 <- 2 <- 3        pair k has top[k] and bottom[k]
//                \             ^
//     bottom    7    6 -> 5 -> 4
//
// Columns really move as a row streams past, which keeps a pair's two in one word of memory. Rows
// stay where they are. An odd size is made even by zeros, which are never rotated. The diagonal is
// kept apart in compensated sums: in plain floats, large eigenvalues lose their many small gains.
#pragma once

#include <cfloat>
#include <cmath>

#include "arithmetic.hpp"
#include "cordic.hpp"
#include "memory.hpp"

constexpr uint32_t STRIP = 2 * EIGEN_LANES;
static_assert(MAX_RANK % STRIP == 0, "padding must fit");

constexpr uint32_t MAX_PAIRS = MAX_RANK / 2;
constexpr uint32_t ROW_STRIPS = MAX_RANK / STRIP;
constexpr uint32_t MAX_STRIPS = MAX_RANK * ROW_STRIPS;

// An entry counts as zero below the first share of its two diagonal entries' geometric mean,
// which keeps small eigenvalues accurate, or below the second share of the largest entry.
constexpr float RELATIVE_ZERO = FLT_EPSILON / 2;
constexpr float ABSOLUTE_ZERO = RELATIVE_ZERO * RELATIVE_ZERO;
// A rotation leaves its sine times other entries. So after a sweep in which all sines and entries
// were below this, the square root of RELATIVE_ZERO, only zeros are left.
constexpr float SLIGHT = 1.0f / 4096;

struct Eigenproblem {
  uint64_t matrix, vectors, values;
  uint32_t size, count;
};

// A word of memory. In the matrix, lanes 2w and 2w + 1 are the top and bottom columns of a pair.
struct Strip {
  float lane[STRIP];
};

struct Rotation {
  float sine, half_tangent;  // both 0 for a pair that is left alone
};

inline uint32_t top_index(uint32_t pairs, uint32_t step, uint32_t pair) {
#pragma HLS inline
  const uint32_t seats = 2 * pairs - 1;
  return step + pair < seats ? step + pair : step + pair - seats;
}

inline uint32_t bottom_index(uint32_t pairs, uint32_t step, uint32_t pair) {
#pragma HLS inline
  const uint32_t seats = 2 * pairs - 1;
  return pair == 0 ? seats : (step >= pair ? step - pair : step + seats - pair);
}

inline uint32_t step_after(uint32_t pairs, uint32_t step) {
#pragma HLS inline
  return step + 2 == 2 * pairs ? 0 : step + 1;
}

// Three shears, which keep areas. A small angle's cosine rounds to 1, and would let lengths creep up.
inline void rotate(const Rotation &by, float &x, float &y) {
#pragma HLS inline
  x -= by.half_tangent * y;
  y += by.sine * x;
  x -= by.half_tangent * y;
}

// Seats the matrix for step 0, sets the vectors to the identity, and returns the largest entry.
inline float start_jacobi(const Beat *port, Eigenproblem job, uint32_t pairs,
                          Strip matrix[MAX_STRIPS], CompensatedSum diagonal[MAX_RANK],
                          Strip vectors[MAX_STRIPS]) {
#pragma HLS inline off
  const uint32_t places = ceil_divide(pairs, EIGEN_LANES) * STRIP;
  uint32_t peak = 0;
each_row:
  for (uint32_t row = 0; row < 2 * pairs; ++row) {
#pragma HLS loop_tripcount min=2 max=MAX_RANK
    Strip entries = {}, identity = {};
    float own = 0.0f;
    Beat beats[MAX_RANK / LANES + 1];
    const uint64_t first = job.matrix + smaller(row, job.size - 1) * job.size;
    const uint32_t skipped = first % LANES, count = ceil_divide(skipped + job.size, LANES);
  burst:
    for (uint32_t beat = 0; beat < count; ++beat) {
#pragma HLS loop_tripcount min=1 max=MAX_RANK
#pragma HLS pipeline II=1
      beats[beat] = port[first / LANES + beat];
    }
  each_place:
    for (uint32_t place = 0; place < places; ++place) {
#pragma HLS loop_tripcount min=STRIP max=MAX_RANK
#pragma HLS pipeline II=1
      const uint32_t column = place % 2 ? bottom_index(pairs, 0, place / 2) : place / 2;
      const bool is_real = place < 2 * pairs && larger(row, column) < job.size;
      const float value = is_real ? read_word(beats, skipped + column) : 0.0f;
      own = is_real && column == row ? value : own;
      peak = larger(peak, magnitude_bits(value));
    shift_in:
      for (uint32_t l = 0; l < STRIP; ++l) {
#pragma HLS unroll
        entries.lane[l] = l + 1 < STRIP ? entries.lane[l + 1] : value;
        identity.lane[l] = place / STRIP * STRIP + l == row ? 1.0f : 0.0f;
      }
      matrix[row * ROW_STRIPS + place / STRIP] = entries;
      vectors[row * ROW_STRIPS + place / STRIP] = identity;
    }
    diagonal[row] = {own, 0.0f};
  }
  return float_of(peak);
}

// Finds the rotation of indices p and q, and moves their diagonal entries as it will.
// Returns whether it is more than slight. An entry that is not finite is left alone.
inline bool plan_pair(float pq, uint32_t p, uint32_t q, float floor,
                      CompensatedSum diagonal[MAX_RANK], Rotation &rotation) {
#pragma HLS inline
  const CompensatedSum pp = diagonal[p], qq = diagonal[q];
  const float size = std::fabs(pq);
  const float mean = std::sqrt(std::fabs(pp.total)) * std::sqrt(std::fabs(qq.total));
  if (!(size > RELATIVE_ZERO * mean && size > floor && size <= FLT_MAX)) {
    rotation = {0.0f, 0.0f};
    return false;
  }
  // The tangent of twice the angle is pq / gap.
  const float gap = 0.5f * qq.total - 0.5f * pp.total;
  const float scale = std::fabs(gap) > size ? std::fabs(gap) : size;
  const int32_t doubled = arctangent((gap < 0 ? -pq : pq) / scale, std::fabs(gap) / scale);
  float cosine, sine;
  cosine_and_sine(doubled / 2, cosine, sine);
  rotation = {sine, sine / (1.0f + cosine)};
  const float moved = pq * sine / cosine;
  diagonal[p] = plus(pp, -moved);
  diagonal[q] = plus(qq, moved);
  return size > SLIGHT * mean || std::fabs(sine) > SLIGHT;
}

// Rotates one strip of a pair's two rows from both sides. The block of pair `cleared` becomes zero.
inline void rotate_blocks(const Rotation plan[MAX_PAIRS], uint32_t pairs, uint32_t pair,
                          uint32_t cleared, uint32_t strip, Strip &upper, Strip &lower) {
#pragma HLS inline
  const Rotation rows = plan[pair];
each_block:
  for (uint32_t w = 0; w < EIGEN_LANES; ++w) {
#pragma HLS unroll
    const uint32_t other = strip * EIGEN_LANES + w;
    const Rotation columns = other < pairs ? plan[other] : Rotation{0.0f, 0.0f};
    float pp = upper.lane[2 * w], pq = upper.lane[2 * w + 1];
    float qp = lower.lane[2 * w], qq = lower.lane[2 * w + 1];
    rotate(rows, pp, qp);
    rotate(rows, pq, qq);
    rotate(columns, pp, pq);
    rotate(columns, qp, qq);
    upper.lane[2 * w] = other == cleared ? 0.0f : pp;
    upper.lane[2 * w + 1] = other == cleared ? 0.0f : pq;
    lower.lane[2 * w] = other == cleared ? 0.0f : qp;
    lower.lane[2 * w + 1] = other == cleared ? 0.0f : qq;
  }
}

// A strip of a row once its columns have moved on, given the strips on either side.
inline Strip reseat(const Strip &before, const Strip &here, const Strip &after, uint32_t pairs,
                    uint32_t strip) {
#pragma HLS inline
  Strip moved;
each_seat:
  for (uint32_t w = 0; w < EIGEN_LANES; ++w) {
#pragma HLS unroll
    const uint32_t pair = strip * EIGEN_LANES + w;
    const Strip &left = w == 0 ? before : here, &right = w + 1 == EIGEN_LANES ? after : here;
    const uint32_t previous = (2 * w + STRIP - 2) % STRIP, next = (2 * w + 2) % STRIP;
    const float turning = pair == 0 ? here.lane[2 * w] : here.lane[2 * w + 1];
    const float arriving = pair == 1 ? left.lane[previous] : left.lane[previous + 1];
    moved.lane[2 * w] = pair + 1 == pairs ? turning : right.lane[next];
    moved.lane[2 * w + 1] = pair == 0 ? here.lane[2 * w + 1] : arriving;
  }
  return moved;
}

// A turn is two reads and two writes, with one port for either. It writes the strips that the turn
// before it read, since only now are their neighbours known; so there is one turn more at the end.
// Returns whether any of the `next` step's rotations is more than slight.
inline bool rotate_matrix(const Rotation plan[MAX_PAIRS], bool is_planned, uint32_t pairs,
                          uint32_t step, float floor, Strip matrix[MAX_STRIPS],
                          CompensatedSum diagonal[MAX_RANK], Rotation next[MAX_PAIRS]) {
#pragma HLS inline off
  const uint32_t strips = ceil_divide(pairs, EIGEN_LANES);
  const uint32_t turns = pairs * strips, next_step = step_after(pairs, step);
  Strip upper_before = {}, upper_here = {}, lower_before = {}, lower_here = {};
  uint32_t pair = 0, strip = 0, last_pair = 0, last_strip = 0, last_top = 0, last_bottom = 0;
  bool any = false;
each_turn:
  for (uint32_t turn = 0; turn <= turns; ++turn) {
#pragma HLS loop_tripcount min=2 max=MAX_STRIPS
#pragma HLS pipeline II=ROTATE_INTERVAL
#pragma HLS dependence variable=matrix type=inter dependent=false
#pragma HLS dependence variable=matrix type=intra dependent=false
#pragma HLS dependence variable=diagonal type=inter dependent=false
    const uint32_t top = top_index(pairs, step, pair), bottom = bottom_index(pairs, step, pair);
    Strip upper = {}, lower = {};
    if (turn < turns) {
      upper = matrix[top * ROW_STRIPS + strip];
      lower = matrix[bottom * ROW_STRIPS + strip];
      rotate_blocks(plan, pairs, pair, is_planned ? pair : MAX_PAIRS, strip, upper, lower);
    }
    if (turn > 0) {
      const Strip above = reseat(upper_before, upper_here, upper, pairs, last_strip);
      const Strip below = reseat(lower_before, lower_here, lower, pairs, last_strip);
      matrix[last_top * ROW_STRIPS + last_strip] = above;
      matrix[last_bottom * ROW_STRIPS + last_strip] = below;
      // One of these rows moves to a neighbouring pair, and holds the entry that it must clear.
      const uint32_t heir = smaller(last_pair ^ 1, pairs - 1);
      if (last_strip == heir / EIGEN_LANES) {
        const uint32_t p = top_index(pairs, next_step, heir);
        const uint32_t q = bottom_index(pairs, next_step, heir);
        const bool is_above = last_top == p || last_top == q;
        const uint32_t lane = 2 * (heir % EIGEN_LANES) + ((is_above ? last_top : last_bottom) == p);
        const float pq = is_above ? above.lane[lane] : below.lane[lane];
        any |= plan_pair(pq, p, q, floor, diagonal, next[heir]);
      }
    }
    upper_before = upper_here;
    upper_here = upper;
    lower_before = lower_here;
    lower_here = lower;
    last_top = top;
    last_bottom = bottom;
    last_pair = pair;
    last_strip = strip;
    const bool pair_done = strip + 1 == strips;
    strip = pair_done ? 0 : strip + 1;
    pair += pair_done;
  }
  return any;
}

// Two copies, so that the matrix and the vectors can be rotated at the same time.
inline void adopt(const Rotation next[MAX_PAIRS], bool is_planned, uint32_t pairs,
                  Rotation for_matrix[MAX_PAIRS], Rotation for_vectors[MAX_PAIRS]) {
#pragma HLS inline off
each_strip:
  for (uint32_t first = 0; first < pairs; first += EIGEN_LANES) {
#pragma HLS loop_tripcount min=1 max=ROW_STRIPS
#pragma HLS pipeline II=1
  each_lane:
    for (uint32_t w = 0; w < EIGEN_LANES; ++w) {
#pragma HLS unroll
      const bool is_known = is_planned && first + w < pairs;
      for_matrix[first + w] = for_vectors[first + w] = is_known ? next[first + w] : Rotation{};
    }
  }
}

// Each eigenvector is a row, with its entries in their natural order.
inline void rotate_vectors(const Rotation plan[MAX_PAIRS], uint32_t pairs, uint32_t step,
                           Strip vectors[MAX_STRIPS]) {
#pragma HLS inline off
  const uint32_t strips = ceil_divide(pairs, EIGEN_LANES);
  const uint32_t turns = pairs * strips;
  uint32_t pair = 0, strip = 0;
each_turn:
  for (uint32_t turn = 0; turn < turns; ++turn) {
#pragma HLS loop_tripcount min=1 max=MAX_STRIPS
#pragma HLS pipeline II=ROTATE_INTERVAL
#pragma HLS dependence variable=vectors type=inter dependent=false
    const uint32_t at_upper = top_index(pairs, step, pair) * ROW_STRIPS + strip;
    const uint32_t at_lower = bottom_index(pairs, step, pair) * ROW_STRIPS + strip;
    const Rotation rotation = plan[pair];
    Strip upper = vectors[at_upper], lower = vectors[at_lower];
  each_lane:
    for (uint32_t l = 0; l < STRIP; ++l) {
#pragma HLS unroll
      rotate(rotation, upper.lane[l], lower.lane[l]);
    }
    vectors[at_upper] = upper;
    vectors[at_lower] = lower;
    const bool pair_done = strip + 1 == strips;
    strip = pair_done ? 0 : strip + 1;
    pair += pair_done;
  }
}

// Integers in the order of the floats, with a place for NaN too.
inline uint32_t sort_key(float value) {
#pragma HLS inline
  const uint32_t bits = bits_of(value);
  return bits >> 31 ? ~bits : bits | 0x80000000u;
}

// Each eigenvalue's place is the number that go before it.
inline void store_sorted(float *port, Eigenproblem job, const CompensatedSum diagonal[MAX_RANK],
                         const Strip vectors[MAX_STRIPS]) {
#pragma HLS inline off
  uint16_t order[MAX_RANK];
each_value:
  for (uint32_t i = 0; i < job.size; ++i) {
#pragma HLS loop_tripcount min=1 max=MAX_RANK
    const float value = diagonal[i].total;
    uint32_t place = 0;
  each_rival:
    for (uint32_t j = 0; j < job.size; ++j) {
#pragma HLS loop_tripcount min=1 max=MAX_RANK
#pragma HLS pipeline II=1
      const uint32_t own = sort_key(value), rival = sort_key(diagonal[j].total);
      place += rival > own || (rival == own && j < i);
    }
    order[place] = static_cast<uint16_t>(i);
    port[job.values + place] = value;
  }
each_row:
  for (uint32_t row = 0; row < job.size; ++row) {
#pragma HLS loop_tripcount min=1 max=MAX_RANK
    const uint64_t address = job.vectors + row * job.count;
  burst:
    for (uint32_t place = 0; place < job.count; ++place) {
#pragma HLS loop_tripcount min=1 max=MAX_RANK
#pragma HLS pipeline II=1
      const Strip strip = vectors[order[place] * ROW_STRIPS + row / STRIP];
      port[address + place] = strip.lane[row % STRIP];
    }
  }
}

// Steps until a whole sweep's rotations are slight. False if MAX_SWEEPS are not enough.
inline bool eigenvectors(const Beat *read_port, float *write_port, Eigenproblem job) {
#pragma HLS inline off
  Strip matrix[MAX_STRIPS];
#pragma HLS aggregate variable=matrix
  BIND_LARGE_RAM(matrix)
  Strip vectors[MAX_STRIPS];
#pragma HLS aggregate variable=vectors
  BIND_LARGE_RAM(vectors)
  CompensatedSum diagonal[MAX_RANK];
#pragma HLS aggregate variable=diagonal
  Rotation next[MAX_PAIRS], for_matrix[MAX_PAIRS], for_vectors[MAX_PAIRS];
#pragma HLS array_partition variable=next type=cyclic factor=EIGEN_LANES dim=1
#pragma HLS array_partition variable=for_vectors type=cyclic factor=EIGEN_LANES dim=1
#pragma HLS array_partition variable=for_matrix type=cyclic factor=EIGEN_LANES dim=1
  const uint32_t pairs = ceil_divide(job.size, 2);
  const float peak = start_jacobi(read_port, job, pairs, matrix, diagonal, vectors);
  const float floor = ABSOLUTE_ZERO * peak;
  // The first step only plans the second, and the last plan is never carried out.
  const uint32_t enough = 2 * pairs;
  uint32_t step = 0, slight = 0;
each_step:
  for (uint32_t taken = 0; taken < MAX_SWEEPS * enough && slight < enough; ++taken) {
#pragma HLS loop_tripcount min=2 max=MAX_SWEEPS*MAX_RANK
    adopt(next, taken > 0, pairs, for_matrix, for_vectors);
    const bool any = rotate_matrix(for_matrix, taken > 0, pairs, step, floor, matrix, diagonal, next);
    rotate_vectors(for_vectors, pairs, step, vectors);
    slight = any ? 0 : slight + 1;
    step = step_after(pairs, step);
  }
  store_sorted(write_port, job, diagonal, vectors);
  return slight == enough;
}
