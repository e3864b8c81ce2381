// The unfolding unit: moves a block of any mode's unfolding between DDR and a tile on chip.
//
// A tensor of any order, seen from one mode, is (outer, length, inner). Its unfolding has a row
// for each index along that mode, and a column for each of the outer * inner fibres. The unit
// follows whichever is contiguous in DDR, and transposes by where it puts the words.
#pragma once

#include "memory.hpp"

struct Unfolding {
  uint64_t address;
  uint32_t length;
  uint32_t inner;
};

struct Span {
  uint32_t first;
  uint32_t count;  // at most TILE
};

// The tile that starts at `first`, cut short at `end`.
inline Span tile_from(uint32_t first, uint32_t end) {
#pragma HLS inline
  return {first, smaller(TILE, end - first)};
}

// Words that follow one another in DDR, and fill places `at` onwards of one line of a block.
struct Run {
  uint64_t address;
  uint32_t count;
  uint32_t line;
  uint32_t at;
};

// The runs of a block, in order. A block that crosses from one outer index to the next has a
// segment for each, and every segment has a run on every line.
class Walk {
 public:
  bool lines_are_fibres, is_whole_bursts;
  uint32_t runs;

  Walk(const Unfolding &tensor, Span indices, Span fibres) {
#pragma HLS inline
    const uint32_t outer = fibres.first / tensor.inner;
    const uint32_t skipped = fibres.first - outer * tensor.inner;
    lines_are_fibres = tensor.inner == 1;
    lines_ = lines_are_fibres ? fibres.count : indices.count;
    places_ = lines_are_fibres ? indices.count : fibres.count;
    line_stride_ = lines_are_fibres ? tensor.length : tensor.inner;
    segment_stride_ = tensor.length * tensor.inner;
    runs = lines_ * (lines_are_fibres ? 1 : ceil_divide(skipped + fibres.count, tensor.inner));
    segment_ = tensor.address + (outer * tensor.length + indices.first) * tensor.inner;
    next_ = {segment_ + skipped, smaller(places_, line_stride_ - skipped), 0, 0};
    is_whole_bursts = (next_.address | line_stride_ | places_) % BURST_WORDS == 0;
  }

  Run step() {
#pragma HLS inline
    const Run run = next_;
    if (run.line + 1 < lines_) {
      next_ = {run.address + line_stride_, run.count, run.line + 1, run.at};
    } else {
      const uint32_t at = run.at + run.count;
      segment_ += segment_stride_;
      next_ = {segment_, smaller(places_ - at, line_stride_), 0, at};
    }
    return run;
  }

  // Moves on to the run's next burst, or to the first of the next run.
  void next_burst(Run &run, uint32_t &burst) {
#pragma HLS inline
    if (++burst * BURST_WORDS >= run.address % BURST_WORDS + run.count) {
      run = step();
      burst = 0;
    }
  }

 private:
  uint32_t lines_, places_, line_stride_, segment_stride_;
  uint64_t segment_;
  Run next_;
};

static_assert(TILE % BURST_WORDS == 0, "a tile's line is whole bursts");

// The word of a tile at a place on a line.
template <bool LINE_IS_ROW, typename Word>
Word &word_of(Word tile[TILE][TILE], uint32_t line, uint32_t place) {
#pragma HLS inline
  return tile[LINE_IS_ROW ? line : place][LINE_IS_ROW ? place : line];
}

// Vitis waits out the latency of each burst whose length varies, but overlaps those of a fixed
// length in a pipeline. So a run is read as the aligned bursts that cover it, which stay within its
// buffer's pages. Each beat is rotated so that lane l always writes to places that are l modulo
// LANES, which lie in banks of their own however the run is aligned.
template <bool LINE_IS_ROW>
void read_runs(const Beat *port, Walk walk, float tile[TILE][TILE]) {
#pragma HLS inline off
  Run run = walk.step();
  uint32_t burst = 0;
each_burst:
  for (uint32_t done = 0; done < walk.runs; done += burst == 0) {
#pragma HLS loop_tripcount min=1 max=TILE_BURSTS
#pragma HLS pipeline II=BURST_BEATS
#pragma HLS dependence variable=tile type=inter dependent=false
    const uint32_t skew = run.address % BURST_WORDS;
    const uint64_t first_beat = (run.address / BURST_WORDS + burst) * BURST_BEATS;
  each_beat:
    for (uint32_t b = 0; b < BURST_BEATS; ++b) {
#pragma HLS unroll
      const Beat beat = port[first_beat + b];
    rotate:
      for (uint32_t l = 0; l < LANES; ++l) {
#pragma HLS unroll
        const uint32_t source = (l + skew - run.at) % LANES;
        // This wraps round ahead of the run.
        const uint32_t word = burst * BURST_WORDS + b * LANES + source - skew;
        if (word < run.count) {
          const uint32_t place = (run.at + word) / LANES * LANES + l;
          word_of<LINE_IS_ROW>(tile, run.line, place) = beat.lane[source];
        }
      }
    }
    walk.next_burst(run, burst);
  }
}

// Fills tile[index][fibre] or, if transposed, tile[fibre][index].
inline void read_block(const Beat *port, const Unfolding &tensor, Span indices, Span fibres,
                       bool transposed, float tile[TILE][TILE]) {
#pragma HLS inline
  const Walk walk(tensor, indices, fibres);
  if (walk.lines_are_fibres == transposed) {
    read_runs<true>(port, walk, tile);
  } else {
    read_runs<false>(port, walk, tile);
  }
}

// For runs that are whole bursts.
template <bool LINE_IS_ROW>
void write_beats(Beat *port, Walk walk, const float tile[TILE][TILE]) {
#pragma HLS inline off
  Run run = walk.step();
  uint32_t burst = 0;
each_burst:
  for (uint32_t done = 0; done < walk.runs; done += burst == 0) {
#pragma HLS loop_tripcount min=1 max=TILE_BURSTS
#pragma HLS pipeline II=BURST_BEATS
    const uint64_t first_beat = (run.address / BURST_WORDS + burst) * BURST_BEATS;
    const uint32_t first_place = (run.at / BURST_WORDS + burst) * BURST_WORDS;
  each_beat:
    for (uint32_t b = 0; b < BURST_BEATS; ++b) {
#pragma HLS unroll
      Beat beat;
    each_lane:
      for (uint32_t l = 0; l < LANES; ++l) {
#pragma HLS unroll
        beat.lane[l] = word_of<LINE_IS_ROW>(tile, run.line, first_place + b * LANES + l);
      }
      port[first_beat + b] = beat;
    }
    walk.next_burst(run, burst);
  }
}

// For any other runs: a pointer cannot write part of a beat.
inline void write_words(float *port, Walk walk, const float tile[TILE][TILE]) {
#pragma HLS inline off
each_run:
  for (uint32_t r = 0; r < walk.runs; ++r) {
#pragma HLS loop_tripcount min=1 max=TILE
    const Run run = walk.step();
  burst:
    for (uint32_t word = 0; word < run.count; ++word) {
#pragma HLS loop_tripcount min=1 max=TILE
#pragma HLS pipeline II=1
      const uint32_t index = walk.lines_are_fibres ? run.at + word : run.line;
      const uint32_t fibre = walk.lines_are_fibres ? run.line : run.at + word;
      port[run.address + word] = tile[index][fibre];
    }
  }
}

// Folds tile[index][fibre] back into a tensor.
inline void write_block(Beat *beat_port, float *word_port, const Unfolding &tensor, Span indices,
                        Span fibres, const float tile[TILE][TILE]) {
#pragma HLS inline
  const Walk walk(tensor, indices, fibres);
  if (!walk.is_whole_bursts) {
    write_words(word_port, walk, tile);
  } else if (walk.lines_are_fibres) {
    write_beats<false>(beat_port, walk, tile);
  } else {
    write_beats<true>(beat_port, walk, tile);
  }
}
