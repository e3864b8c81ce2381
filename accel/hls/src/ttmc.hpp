// The TTMc unit: result[row][column] = sum over k of first[k][row] * second[k][column].
//
// In a mode product, k is the index along the mode: `first` is the factor, `second` the tensor.
// In a contraction, k is the fibre. Element (i, j) of the PE_ROWS x PE_COLUMNS array accumulates
// the outer products of every k that is i modulo PE_ROWS, for the columns that are j modulo
// PE_COLUMNS, in its own memory. An adder tree then joins each column of the array.
#pragma once

#include "arithmetic.hpp"
#include "unfold.hpp"

static_assert(TILE % PE_ROWS == 0 && TILE % PE_COLUMNS == 0, "a tile is whole passes of the array");
static_assert(PE_ROWS % LANES == 0 && PE_COLUMNS % LANES == 0, "a beat fills distinct banks");
static_assert(ADD_DISTANCE <= TILE, "idle slots must still name a row of the tile");

constexpr uint32_t SLOTS = TILE * TILE / PE_COLUMNS;  // sums that one element holds
constexpr uint32_t BLOCK_CYCLES = SLOTS * TILE / PE_ROWS;

struct Product {
  Unfolding first, second, result;
  uint32_t rows, columns, depth;
  bool over_fibres;
};

// What the array multiplies at one time. It adds up BLOCKS_PER_SUM blocks before it is emptied into
// the totals: a single float sum over a million fibres would lose three digits.
struct Block {
  Span rows, columns, deep;
  bool starts_sum, ends_sum, is_first_sum, ends_tile;
};

// Blocks are numbered along k, then down the result's rows, then across its columns.
// Each stage gets a copy of its own.
inline void plan_block(Product product, uint32_t number, Block &for_first, Block &for_second,
                       Block &for_array) {
#pragma HLS inline off
  const uint32_t blocks = ceil_divide(product.depth, TILE), down = ceil_divide(product.rows, TILE);
  const uint32_t tile = number / blocks, k = number - tile * blocks;
  const uint32_t column = tile / down, row = tile - column * down;
  const Block block = {tile_from(row * TILE, product.rows),
                       tile_from(column * TILE, product.columns),
                       tile_from(k * TILE, product.depth),
                       k % BLOCKS_PER_SUM == 0,
                       (k + 1) % BLOCKS_PER_SUM == 0 || k + 1 == blocks,
                       k < BLOCKS_PER_SUM,
                       k + 1 == blocks};
  for_first = block;
  for_second = block;
  for_array = block;
}

template <bool FIRST>
void load_operand(const Beat *port, Product product, Block block, float tile[TILE][TILE]) {
#pragma HLS inline off
  const Span broad = FIRST ? block.rows : block.columns;
  const bool flip = product.over_fibres;
  read_block(port, FIRST ? product.first : product.second, flip ? broad : block.deep,
             flip ? block.deep : broad, flip, tile);
}

// Every element does one multiply-add a cycle. It visits all its sums before it returns to one,
// and idles through spare slots if they are fewer than ADD_DISTANCE.
inline void accumulate(const float first[TILE][TILE], const float second[TILE][TILE], Block block,
                       float sums[PE_ROWS][SLOTS][PE_COLUMNS]) {
#pragma HLS inline off
  const uint32_t depth = block.deep.count;
  const uint32_t groups = ceil_divide(block.columns.count, PE_COLUMNS);
  const uint32_t slots = larger(block.rows.count * groups, ADD_DISTANCE);
  const uint32_t cycles = ceil_divide(depth, PE_ROWS) * slots;
  uint32_t step = 0, slot = 0, row = 0, group = 0;
outer_products:
  for (uint32_t cycle = 0; cycle < cycles; ++cycle) {
#pragma HLS loop_tripcount min=ADD_DISTANCE max=BLOCK_CYCLES
#pragma HLS pipeline II=1
#pragma HLS dependence variable=sums type=inter direction=RAW distance=ADD_DISTANCE dependent=true
    const bool fresh = block.starts_sum && step == 0;
  array_rows:
    for (uint32_t i = 0; i < PE_ROWS; ++i) {
#pragma HLS unroll
      const uint32_t k = step * PE_ROWS + i;
      const bool live = k < depth && row < block.rows.count;
      const float shared = live ? first[k][row] : 0.0f;
    array_columns:
      for (uint32_t j = 0; j < PE_COLUMNS; ++j) {
#pragma HLS unroll
        const uint32_t column = group * PE_COLUMNS + j;
        const float own = live && column < block.columns.count ? second[k][column] : 0.0f;
        sums[i][slot][j] = (fresh ? 0.0f : sums[i][slot][j]) + shared * own;
      }
    }
    const bool row_done = group + 1 == groups, step_done = slot + 1 == slots;
    group = row_done || step_done ? 0 : group + 1;
    row = step_done ? 0 : row + row_done;
    slot = step_done ? 0 : slot + 1;
    step += step_done;
  }
}

// Adds each column of the array to the totals. It takes PE_ROWS / JOIN_INTERVAL adders.
inline void join_columns(const float sums[PE_ROWS][SLOTS][PE_COLUMNS], Block block,
                         float totals[TILE][TILE]) {
#pragma HLS inline off
  const uint32_t groups = ceil_divide(block.columns.count, PE_COLUMNS);
  const uint32_t slots = block.rows.count * groups;
  uint32_t row = 0, group = 0;
each_slot:
  for (uint32_t slot = 0; slot < slots; ++slot) {
#pragma HLS loop_tripcount min=1 max=SLOTS
#pragma HLS pipeline II=JOIN_INTERVAL
#pragma HLS dependence variable=totals type=inter dependent=false
  each_tree:
    for (uint32_t j = 0; j < PE_COLUMNS; ++j) {
#pragma HLS unroll
      float terms[PE_ROWS];
#pragma HLS array_partition variable=terms type=complete
    each_leaf:
      for (uint32_t i = 0; i < PE_ROWS; ++i) {
#pragma HLS unroll
        terms[i] = sums[i][slot][j];
      }
      const uint32_t column = group * PE_COLUMNS + j;
      const float before = block.is_first_sum ? 0.0f : totals[row][column];
      totals[row][column] = before + tree_sum<PE_ROWS>(terms);
    }
    const bool row_done = group + 1 == groups;
    group = row_done ? 0 : group + 1;
    row += row_done;
  }
}

inline void multiply_block(const float first[TILE][TILE], const float second[TILE][TILE],
                           Block block, Product product, float sums[PE_ROWS][SLOTS][PE_COLUMNS],
                           float totals[TILE][TILE], Beat *beat_port, float *word_port) {
#pragma HLS inline off
  accumulate(first, second, block, sums);
  if (block.ends_sum) {
    join_columns(sums, block, totals);
  }
  if (block.ends_tile) {
    write_block(beat_port, word_port, product.result, block.rows, block.columns, totals);
  }
}

// The next block arrives from DDR, into the other half of each tile, while this one is used. Only
// the last stage touches the sums and totals; unless they are called stable, loads would wait.
inline void stream_blocks(const Beat *first_port, const Beat *second_port, Beat *beat_port,
                          float *word_port, Product product, uint32_t blocks,
                          float sums[PE_ROWS][SLOTS][PE_COLUMNS], float totals[TILE][TILE]) {
#pragma HLS inline off
each_block:
  for (uint32_t number = 0; number < blocks; ++number) {
#pragma HLS loop_tripcount min=1 max=MAX_TILES
#pragma HLS dataflow
#pragma HLS stable variable=sums
#pragma HLS stable variable=totals
    float first_tile[TILE][TILE];
#pragma HLS array_partition variable=first_tile type=cyclic factor=PE_ROWS dim=1
#pragma HLS array_partition variable=first_tile type=cyclic factor=LANES dim=2
    float second_tile[TILE][TILE];
#pragma HLS array_partition variable=second_tile type=cyclic factor=PE_ROWS dim=1
#pragma HLS array_partition variable=second_tile type=cyclic factor=PE_COLUMNS dim=2
    Block for_first, for_second, for_array;
    plan_block(product, number, for_first, for_second, for_array);
    load_operand<true>(first_port, product, for_first, first_tile);
    load_operand<false>(second_port, product, for_second, second_tile);
    multiply_block(first_tile, second_tile, for_array, product, sums, totals, beat_port, word_port);
  }
}

inline void ttmc(const Beat *first_port, const Beat *second_port, Beat *beat_port, float *word_port,
                 Product product) {
#pragma HLS inline off
  float sums[PE_ROWS][SLOTS][PE_COLUMNS];
#pragma HLS array_partition variable=sums type=complete dim=1
#pragma HLS array_partition variable=sums type=complete dim=3
  float totals[TILE][TILE];
#pragma HLS array_partition variable=totals type=cyclic factor=LANES dim=1
#pragma HLS array_partition variable=totals type=cyclic factor=PE_COLUMNS dim=2
  const uint32_t tiles = ceil_divide(product.rows, TILE) * ceil_divide(product.columns, TILE);
  const uint32_t blocks = tiles * ceil_divide(product.depth, TILE);
  stream_blocks(first_port, second_port, beat_port, word_port, product, blocks, sums, totals);
}
