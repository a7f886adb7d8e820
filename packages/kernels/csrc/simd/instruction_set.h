// What each instruction set provides. The files that define one include no library templates, because
// the linker could hand their wider code to the rest of the program.
#pragma once

#include <cstdint>

#ifdef __GNUC__
#define PREFETCH(address) __builtin_prefetch(address, 0, 2)
#else
#define PREFETCH(address) static_cast<void>(address)
#endif

namespace hypervox {

// sums[ranks[p] - first_rank] += features[sources[p]] @ weights, for each pair p.
template <class T>
struct Products {
  const T* features;
  int64_t channels;
  const int32_t* sources;
  const int32_t* ranks;
  int64_t pairs;
  int64_t pairs_ahead;  // How many sources can be read, for prefetching. At least `pairs`.
  int64_t first_rank;
  const T* weights;  // (panels, channels, panel width), with the next two strides.
  int64_t panel_stride, channel_stride;
  int64_t panels;
  T* sums;  // (rows, panels * panel width), aligned.
};

constexpr int64_t kOuterBatch = 128;
constexpr int64_t kOuterPanelRows = kOuterBatch + 1;  // So that packed panels start in different cache sets.

// sums += outer(features[p], gradients[p]), for each pair p.
template <class T>
struct OuterProducts {
  const T* const* features;  // Both lists run on for kOuterBatch valid entries past `pairs`.
  const T* const* gradients;
  int64_t pairs, channels, columns, panels;
  T* packed;  // Room for (panels, kOuterPanelRows, panel width), aligned.
  T* sums;    // (channels, panels * panel width).
};

constexpr int kMaxVectors = 4;

// Entry v - 1 of each list works on panels that are v vectors wide.
template <class T>
struct Tiles {
  int lanes, max_vectors;
  void (*add_products[kMaxVectors])(const Products<T>&);
  void (*add_outer_products[kMaxVectors])(const OuterProducts<T>&);
  // out = relu(sums + bias + residual), and the sums start again from zero. `bias` and `residual` may be null.
  void (*finish_row)(T* sums, const T* bias, const T* residual, bool relu, int64_t count, T* out);
};

using BFloat16 = uint16_t;

struct Conversions {
  void (*widen)(const BFloat16* from, int64_t count, float* to);
  void (*narrow)(const float* from, int64_t count, BFloat16* to);
  void (*interleave)(const BFloat16* low, const BFloat16* high, int64_t count, float* pairs);
};

struct Strided {
  const float* data;
  int64_t row_step, column_step;
};

// out = left @ right, or with `adds`, out += that. `columns` is a multiple of the lanes, and they lie side by side.
struct DenseProduct {
  Strided left, right;
  int64_t rows, depth, columns;
  float* out;
  int64_t out_step;
  bool adds;
};

constexpr int64_t kTileQueries = 64;

// (keys, kTileQueries), of which the first `queries` are in use: a multiple of the lanes. Scores are powers of 2.
struct ScoreTile {
  float* data;
  int64_t keys, queries;
};

// For each query, over the keys so far: the highest score, and relative to that, the weights' total and the
// (channels, kTileQueries) weighted sums.
struct RunningSoftmax {
  float *highest, *totals, *sums;
  int64_t channels;
};

// A weight whose 24 random bits are below `threshold` is dropped, and any other is multiplied by `gain`.
struct Dropout {
  uint32_t seed, first_query, first_key;
  int32_t threshold;
  float gain;
};

struct AttentionTiles {
  int lanes;
  void (*multiply)(const DenseProduct&);
  // Turns scores into weights, and brings the running softmax up to date, all but for adding to its sums.
  void (*weigh)(ScoreTile, RunningSoftmax);
  // Turns scores into weights, and the weights' gradients into the scores'.
  void (*weigh_backward)(ScoreTile, float* gradients, const float* log_sums, const float* means);
  // Zeroes one vector in each row of (channels, kTileQueries).
  void (*clear)(float* column, int64_t channels);
  void (*drop)(ScoreTile, Dropout);
};

struct InstructionSet {
  const char* name;
  Tiles<float> single_precision;
  Tiles<double> double_precision;
  Conversions conversions;
  AttentionTiles attention;
};

extern const InstructionSet kPortable, kNeon, kAvx2, kAvx512;

// To these tiles, each float of the two factors is a pair of bfloat16, and a product is the pairs' dot product.
extern const Tiles<float> kNeonPairs, kAvx512Pairs;

}  // namespace hypervox
