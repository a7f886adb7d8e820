// Attention of each query to its own range of keys. reference/attention.py has the contract.
#pragma once

#include <cstdint>

namespace hypervox {

// (rows, heads, channels), with the channels side by side.
template <class T>
struct HeadRows {
  T* data;
  int64_t row_step, head_step;
  T* at(int64_t row, int64_t head) const { return data + row * row_step + head * head_step; }
};

struct Attention {
  HeadRows<const float> query, key, value;
  int64_t queries, keys, heads, channels, value_channels;
  const int32_t *starts, *ends;
  const int32_t *query_order, *key_order;  // Either may be null.
  double scale, dropout;
  uint32_t seed;
};

struct AttentionGradients {
  HeadRows<float> query, key, value;
};

// `log_sums` is (heads, queries).
void attend(const Attention& call, HeadRows<float> out, float* log_sums, int threads);

// The gradients of the keys and values are added to, and those of the queries are written.
void attend_backward(const Attention& call, HeadRows<const float> out, const float* log_sums,
                     HeadRows<const float> incoming, const AttentionGradients& found, int threads);

}  // namespace hypervox
