// The 256-bit vectors, with or without VNNI.
#pragma once

#include <immintrin.h>

#include "epilogue.h"

namespace hypervox::int8 {
namespace {

template <class Lane>
struct WideSums {
#ifdef __GNUC__  // GCC copies and spills sums that are kept as __m256i, whose lanes have another type.
  typedef Lane Vector __attribute__((vector_size(32)));
#else
  using Vector = __m256i;
#endif
  static constexpr int kLanes = 8, kSignedInputs = 0, kMaxPanels = 1;
  static __m256i spread(int32_t word) { return _mm256_set1_epi32(word); }
  static Vector load(const int32_t* from) { return Vector(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(from))); }
  static void store(int32_t* to, Vector x) { _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), __m256i(x)); }
  static Vector add(Vector a, Vector b) { return Vector(_mm256_add_epi32(__m256i(a), __m256i(b))); }
};

struct WideFloats {
  using Vector = __m256;
  static constexpr int kLanes = 8;
  static Vector splat(float x) { return _mm256_set1_ps(x); }
  static Vector load(const float* from) { return _mm256_loadu_ps(from); }
  static Vector load(const int32_t* from) { return _mm256_cvtepi32_ps(__m256i(WideSums<int32_t>::load(from))); }
  static Vector load(const uint8_t* from) {
    return _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(from))));
  }
  static void store(float* to, Vector x) { _mm256_storeu_ps(to, x); }
  static void store(uint8_t* to, Vector x) {
    const __m256i whole = _mm256_cvtps_epi32(x);
    const __m128i halves = _mm_packs_epi32(_mm256_castsi256_si128(whole), _mm256_extracti128_si256(whole, 1));
    _mm_storel_epi64(reinterpret_cast<__m128i*>(to), _mm_packus_epi16(halves, halves));
  }
  static Vector add(Vector a, Vector b) { return _mm256_add_ps(a, b); }
  static Vector multiply(Vector a, Vector b) { return _mm256_mul_ps(a, b); }
  static Vector larger(Vector a, Vector b) { return _mm256_max_ps(a, b); }
  static Vector smaller(Vector a, Vector b) { return _mm256_min_ps(a, b); }
};

}  // namespace
}  // namespace hypervox::int8
