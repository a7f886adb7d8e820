// Attention and its gradients against plain loops in double.
#pragma once

#include <cmath>

#include "attention.h"
#include "cases.h"

namespace {

inline bool are_close(const std::vector<float>& found, const std::vector<double>& expected) {
  for (size_t i = 0; i < found.size(); ++i) {
    if (!(std::abs(found[i] - expected[i]) <= 1e-4 * (1 + std::abs(expected[i])))) return false;
  }
  return true;
}

// Two heads, on shuffled rows in groups of 1, 2, 4 and so on. The values have one more channel than the keys.
inline bool agrees_in_attention(int64_t channels, int threads) {
  constexpr int64_t kRows = 200, kHeads = 2;
  const int64_t wide = channels + 1;
  const double scale = 0.2 / std::sqrt(channels);
  std::vector<int32_t> order(kRows), starts(kRows), ends(kRows);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), generator);
  for (int32_t i = 0; i < kRows; ++i) {
    starts[i] = (1 << std::ilogb(i + 1)) - 1;
    ends[i] = std::min<int32_t>(2 * starts[i] + 1, kRows);
  }
  const auto query = integers<float>(kRows * kHeads * channels), key = integers<float>(query.size());
  const auto value = integers<float>(kRows * kHeads * wide), incoming = integers<float>(value.size());

  std::vector<double> out(value.size()), of_query(query.size()), of_key(key.size()), of_value(value.size());
  for (int64_t at = 0; at < kRows * kHeads; ++at) {
    const int64_t i = at / kHeads, head = at % kHeads, own = order[i] * kHeads + head;
    std::vector<double> weights(kRows), of_weights(kRows);
    double total = 0, mean = 0;
    for (int64_t j = starts[i]; j < ends[i]; ++j) {
      const int64_t other = order[j] * kHeads + head;
      const float *q = query.data() + own * channels, *g = incoming.data() + own * wide;
      total += weights[j] = std::exp(scale * std::inner_product(q, q + channels, &key[other * channels], 0.0));
      of_weights[j] = std::inner_product(g, g + wide, &value[other * wide], 0.0);
      mean += weights[j] * of_weights[j];
    }
    for (int64_t j = starts[i]; j < ends[i]; ++j) {
      const int64_t other = order[j] * kHeads + head;
      const double weight = weights[j] / total, of_score = scale * weight * (of_weights[j] - mean / total);
      for (int64_t c = 0; c < wide; ++c) {
        out[own * wide + c] += weight * value[other * wide + c];
        of_value[other * wide + c] += weight * incoming[own * wide + c];
      }
      for (int64_t c = 0; c < channels; ++c) {
        of_query[own * channels + c] += of_score * key[other * channels + c];
        of_key[other * channels + c] += of_score * query[own * channels + c];
      }
    }
  }

  const auto read = [](const std::vector<float>& rows) {
    const int64_t step = rows.size() / kRows;
    return HeadRows<const float>{rows.data(), step, step / kHeads};
  };
  const auto write = [&](std::vector<float>& rows) {
    return HeadRows<float>{rows.data(), read(rows).row_step, read(rows).head_step};
  };
  const Attention call{read(query),   read(key),   read(value),  kRows,        kRows, kHeads, channels, wide,
                       starts.data(), ends.data(), order.data(), order.data(), scale, 0,      0};
  std::vector<float> found(value.size()), log_sums(kRows * kHeads);
  std::vector<float> found_query(query.size()), found_key(key.size()), found_value(value.size());
  attend(call, write(found), log_sums.data(), threads);
  attend_backward(call, read(found), log_sums.data(), read(incoming),
                  {write(found_query), write(found_key), write(found_value)}, threads);
  return are_close(found, out) && are_close(found_query, of_query) && are_close(found_key, of_key) &&
         are_close(found_value, of_value);
}

}  // namespace
