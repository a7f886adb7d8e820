// The arithmetic of attention, written once over a vector type V of float. Beside what tiles.h asks for, V has
// subtract, multiply, maximum and to_exponent. The maximum is NaN if its second argument is, and to_exponent shifts the
// bits left by 23.
#pragma once

#include "tiles.h"

namespace hypervox {
namespace {

template <class V, int Rows, int Vectors>
void dense_tile(const DenseProduct& job, int64_t row, int64_t column) {
  if constexpr (Rows > 1) {
    if (job.rows - row < Rows) return dense_tile<V, Rows - 1, Vectors>(job, row, column);
  }
  const int64_t row_step = job.left.row_step, depth_step = job.left.column_step, line_step = job.right.row_step;
  const float* factors = job.left.data + row * row_step;
  const float* line = job.right.data + column;
  Tile<V, Rows, Vectors> tile;
  NOT_UNROLLED for (int64_t left = job.depth; left > 0; --left, factors += depth_step, line += line_step) {
    tile.add(line, [&](int r) { return factors[r * row_step]; });
  }
  const int64_t out_step = job.out_step;
  float* out = job.out + row * out_step + column;
  if (job.adds) return tile.add_to([&](int r) { return out + r * out_step; });
  UNROLLED for (int r = 0; r < Rows; ++r) {
    UNROLLED for (int v = 0; v < Vectors; ++v) V::store(out + r * out_step + v * V::kLanes, tile.sum[r][v]);
  }
}

template <class V, int Vectors = (V::kRegisters >= 32 ? 4 : 2)>
void dense_panels(const DenseProduct& job, int64_t column) {
  constexpr int kRows = kTileRows<V, Vectors>;
  for (; column + Vectors * V::kLanes <= job.columns; column += Vectors * V::kLanes) {
    for (int64_t row = 0; row < job.rows; row += kRows) dense_tile<V, kRows, Vectors>(job, row, column);
  }
  if constexpr (Vectors > 1) dense_panels<V, Vectors - 1>(job, column);
}

template <class V>
void multiply_dense(const DenseProduct& job) {
  dense_panels<V>(job, 0);
}

// 2 to the power of x, for x below 127, within 2e-7 of itself. It is 0 from -127 down.
template <class V, class Vector = typename V::Vector>
Vector power_of_two(Vector x) {
  // Adding this rounds to a whole number, and leaves that number's biased exponent in the lowest bits.
  const Vector rounder = V::splat(0x1.8p23f + 127);
  x = V::maximum(V::splat(-127), x);
  const Vector rounded = V::add(x, rounder);
  const Vector fraction = V::subtract(x, V::subtract(rounded, rounder));
  // The polynomial with the least relative error from -1/2 to 1/2, among those that are exact at 0.
  constexpr float kCoefficients[] = {0.00132647272f, 0.00967151281f, 0.0555073374f, 0.240222421f, 0.693146978f, 1};
  Vector sum = V::splat(kCoefficients[0]);
  UNROLLED for (int i = 1; i < 6; ++i) sum = V::multiply_add(sum, fraction, V::splat(kCoefficients[i]));
  return V::multiply(sum, V::to_exponent(rounded));
}

// Four running maxima, since each must wait for its last step.
template <class V, class Vector = typename V::Vector>
Vector highest_score(const float* scores, int64_t keys, Vector least) {
  Vector highest[4] = {least, least, least, least};
  int64_t key = 0;
  for (; key + 4 <= keys; key += 4) {
    const float* four = scores + key * kTileQueries;
    UNROLLED for (int i = 0; i < 4; ++i) highest[i] = V::maximum(highest[i], V::load(four + i * kTileQueries));
  }
  for (; key < keys; ++key) highest[0] = V::maximum(highest[0], V::load(scores + key * kTileQueries));
  return V::maximum(V::maximum(highest[0], highest[1]), V::maximum(highest[2], highest[3]));
}

template <class V>
void weigh(ScoreTile tile, RunningSoftmax running) {
  for (int64_t query = 0; query < tile.queries; query += V::kLanes) {
    float* scores = tile.data + query;
    const auto before = V::load(running.highest + query);
    const auto highest = highest_score<V>(scores, tile.keys, before);
    auto total = V::splat(0);
    for (int64_t key = 0; key < tile.keys; ++key, scores += kTileQueries) {
      const auto weight = power_of_two<V>(V::subtract(V::load(scores), highest));
      V::store(scores, weight);
      total = V::add(total, weight);
    }
    const auto fading = power_of_two<V>(V::subtract(before, highest));
    V::store(running.highest + query, highest);
    V::store(running.totals + query, V::multiply_add(V::load(running.totals + query), fading, total));
    float* sums = running.sums + query;
    for (int64_t c = 0; c < running.channels; ++c, sums += kTileQueries) {
      V::store(sums, V::multiply(V::load(sums), fading));
    }
  }
}

template <class V>
void weigh_backward(ScoreTile tile, float* gradients, const float* log_sums, const float* means) {
  for (int64_t query = 0; query < tile.queries; query += V::kLanes) {
    const auto log_sum = V::load(log_sums + query), mean = V::load(means + query);
    for (int64_t at = query; at < tile.keys * kTileQueries; at += kTileQueries) {
      const auto weight = power_of_two<V>(V::subtract(V::load(tile.data + at), log_sum));
      V::store(tile.data + at, weight);
      V::store(gradients + at, V::multiply(weight, V::subtract(V::load(gradients + at), mean)));
    }
  }
}

template <class V>
void clear(float* column, int64_t channels) {
  for (int64_t c = 0; c < channels; ++c) V::store(column + c * kTileQueries, V::splat(0));
}

// The 32-bit finalizer of MurmurHash3.
inline uint32_t mixed(uint32_t word) {
  word = (word ^ word >> 16) * 0x85EBCA6Bu;
  word = (word ^ word >> 13) * 0xC2B2AE35u;
  return word ^ word >> 16;
}

inline void drop(ScoreTile tile, Dropout dropout) {
  const uint32_t first = mixed(dropout.seed) + dropout.first_query;
  uint32_t salts[kTileQueries];
  for (uint32_t query = 0; query < kTileQueries; ++query) salts[query] = mixed(first + query);
  for (int64_t key = 0; key < tile.keys; ++key) {
    const uint32_t spread = (dropout.first_key + static_cast<uint32_t>(key)) * 0x9E3779B9u;
    float* weights = tile.data + key * kTileQueries;
    for (int64_t query = 0; query < tile.queries; ++query) {
      const int32_t is_kept = static_cast<int32_t>(mixed(salts[query] ^ spread) >> 8) >= dropout.threshold;
      weights[query] *= static_cast<float>(is_kept) * dropout.gain;
    }
  }
}

template <class V>
constexpr AttentionTiles attention_tiles_for() {
  return {V::kLanes, multiply_dense<V>, weigh<V>, weigh_backward<V>, clear<V>, drop};
}

}  // namespace
}  // namespace hypervox
