// What each instruction set provides for int8. The files that define one include no library templates, because the
// linker could hand their wider code to the rest of the program.
#pragma once

#include <cstdint>

namespace hypervox::int8 {

// A panel is one offset's weights for 16 output columns, as lines of 16 int32. Each word of a weight line holds one
// column's weights for four input channels. Two lines come first, from which the sums start: they cancel the inputs'
// zero points, when the inputs are read as unsigned bytes and when they are read as signed ones, less 128.
constexpr int64_t kPanelColumns = 16;
constexpr int64_t kStartLines = 2;

// sums[ranks[p] - first_rank] += (features[sources[p]] - zero_point) @ weights, for each pair p.
struct Products {
  const uint8_t* features;
  int64_t words;  // In a row of the features.
  const int32_t* sources;
  const int32_t* ranks;
  int64_t pairs;
  int64_t pairs_ahead;  // How many sources can be read, for prefetching. At least `pairs`.
  int64_t first_rank;
  const int32_t* weights;
  int64_t panels;
  int32_t* sums;  // Rows of panels * kPanelColumns.
  int64_t spare_row;  // Of the sums. It takes what a tile computes past the last pair.
};

// For each column: y = x * scale + offset + residual * residual_scale, and then a ReLU. The result is y as a float, or
// with `inverse_scale`, y * inverse_scale + zero_point as the nearest byte.
struct Epilogue {
  const float* scale;
  const float* offset;
  const uint8_t* residual;  // May be null. Its rows are those of `out`.
  const float* residual_scale;
  bool relu;
  const float* inverse_scale;
  const float* zero_point;
  void* out;
  int64_t out_columns;
};

// A block of x. Its row i and column j end in the row order[i], or first_row + i, and the column first_column + j.
template <class T>
struct Block {
  const T* values;
  int64_t stride, rows, columns;
  const int32_t* order;
  int64_t first_row, first_column;
};

struct InstructionSet {
  const char* name;
  void (*add_products)(const Products&);
  void (*finish_sums)(const Block<int32_t>&, const Epilogue&);
  void (*finish_floats)(const Block<float>&, const Epilogue&);
  void (*finish_bytes)(const Block<uint8_t>&, const Epilogue&);
};

extern const InstructionSet kPortable, kNeon, kNeonDot, kAvx2, kAvx2Vnni, kVnni;

// The fastest that this processor runs and that the choices in `simd/dispatch.h` allow.
const InstructionSet& instruction_set();

}  // namespace hypervox::int8
