// `Epilogue`, written once over a type F of float vectors. No step is fused, so every instruction set rounds alike.
#pragma once

#include "tiles.h"

namespace hypervox::int8 {
namespace {

// One float at a time, which a compiler can vectorise. `larger` and `smaller` give their second argument for NaN.
struct Floats {
  using Vector = float;
  static constexpr int kLanes = 1;
  static float splat(float x) { return x; }
  template <class T>
  static float load(const T* from) {
    return static_cast<float>(*from);
  }
  static void store(float* to, float x) { *to = x; }
  // Floats from 2**23 up are whole numbers, so the sum rounds to the nearest, and a tie to the even one.
  static void store(uint8_t* to, float x) { *to = static_cast<uint8_t>(static_cast<int32_t>(x + 8388608.0f)); }
  static float add(float a, float b) { return a + b; }
  static float multiply(float a, float b) { return a * b; }
  static float larger(float a, float b) { return a > b ? a : b; }
  static float smaller(float a, float b) { return a < b ? a : b; }
};

// The columns from `first` to `last` of one row, which starts at `at` in the result. `x` is at the column `first`.
template <class F, bool Residual, class T, class Out>
void finish_row(const T* __restrict x, const Epilogue& e, int64_t first, int64_t last, int64_t at,
                Out* __restrict out) {
  const float *scale = e.scale, *offset = e.offset, *residual_scale = e.residual_scale;
  const float *inverse_scale = e.inverse_scale, *zero_point = e.zero_point;
  const uint8_t* residual = e.residual;
  const bool relu = e.relu;
  for (int64_t j = first; j < last; j += F::kLanes, x += F::kLanes) {
    auto y = F::add(F::multiply(F::load(x), F::load(scale + j)), F::load(offset + j));
    if constexpr (Residual) y = F::add(y, F::multiply(F::load(residual + at + j), F::load(residual_scale + j)));
    if (relu) y = F::larger(F::splat(0), y);
    if constexpr (sizeof(Out) == 1) {
      y = F::add(F::multiply(y, F::load(inverse_scale + j)), F::load(zero_point + j));
      y = F::smaller(F::larger(y, F::splat(0)), F::splat(255));
    }
    F::store(out + at + j, y);
  }
}

template <class F, bool Residual, class T, class Out>
void finish_rows(const Block<T>& block, const Epilogue& e, Out* out) {
  const int64_t first = block.first_column, last = first + block.columns, whole = last - block.columns % F::kLanes;
  for (int64_t i = 0; i < block.rows; ++i) {
    if (block.order) {  // Sorted order scatters over the result, where the processor cannot see the next row coming.
      const int64_t ahead = block.order[least(i + 16, block.rows - 1)] * e.out_columns;
      for (int64_t j = first; j < last + 64 / int64_t{sizeof(Out)} - 1; j += 64 / sizeof(Out)) {
        INT8_PREFETCH(out + ahead + least(j, last - 1));
        if constexpr (Residual) INT8_PREFETCH(e.residual + ahead + least(j, last - 1));
      }
    }
    const int64_t at = (block.order ? block.order[i] : block.first_row + i) * e.out_columns;
    const T* x = block.values + i * block.stride;
    finish_row<F, Residual>(x, e, first, whole, at, out);
    if constexpr (F::kLanes > 1) {
      INT8_NOT_UNROLLED for (int64_t j = whole; j < last; ++j) {
        finish_row<Floats, Residual>(x + j - first, e, j, j + 1, at, out);
      }
    }
  }
}

template <class F, bool Residual, class T>
void finish_block(const Block<T>& block, const Epilogue& e) {
  if (e.inverse_scale) return finish_rows<F, Residual>(block, e, static_cast<uint8_t*>(e.out));
  finish_rows<F, Residual>(block, e, static_cast<float*>(e.out));
}

template <class F>
void finish_sums(const Block<int32_t>& block, const Epilogue& e) {
  e.residual ? finish_block<F, true>(block, e) : finish_block<F, false>(block, e);
}

template <class V, class F = Floats>
constexpr InstructionSet instruction_set_of(const char* name) {
  return {name, add_products<V>, finish_sums<F>, finish_block<F, false, float>, finish_block<F, false, uint8_t>};
}

}  // namespace
}  // namespace hypervox::int8
