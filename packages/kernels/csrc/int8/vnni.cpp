#ifdef HYPERVOX_X86

#include <immintrin.h>

#include "epilogue.h"

namespace hypervox::int8 {
namespace {

struct Sums {
#ifdef __GNUC__  // GCC copies and spills sums that are kept as __m512i, whose lanes have another type.
  typedef int32_t Vector __attribute__((vector_size(64)));
#else
  using Vector = __m512i;
#endif
  static constexpr int kLanes = 16, kSignedInputs = 0, kMaxPanels = 4;
  static constexpr int rows(int panels) { return panels == 4 ? 6 : 8; }
  static __m512i spread(int32_t word) { return _mm512_set1_epi32(word); }
  static Vector load(const int32_t* from) { return Vector(_mm512_loadu_si512(from)); }
  static void store(int32_t* to, Vector x) { _mm512_storeu_si512(to, __m512i(x)); }
  static Vector add(Vector a, Vector b) { return Vector(_mm512_add_epi32(__m512i(a), __m512i(b))); }
  static Vector multiply_add(__m512i inputs, Vector weights, Vector sum) {
    return Vector(_mm512_dpbusd_epi32(__m512i(sum), inputs, __m512i(weights)));
  }
};

struct WideFloats {
  using Vector = __m512;
  static constexpr int kLanes = 16;
  static Vector splat(float x) { return _mm512_set1_ps(x); }
  static Vector load(const float* from) { return _mm512_loadu_ps(from); }
  static Vector load(const int32_t* from) { return _mm512_cvtepi32_ps(_mm512_loadu_si512(from)); }
  static Vector load(const uint8_t* from) {
    return _mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from))));
  }
  static void store(float* to, Vector x) { _mm512_storeu_ps(to, x); }
  static void store(uint8_t* to, Vector x) {
    _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm512_cvtepi32_epi8(_mm512_cvtps_epi32(x)));
  }
  static Vector add(Vector a, Vector b) { return _mm512_add_ps(a, b); }
  static Vector multiply(Vector a, Vector b) { return _mm512_mul_ps(a, b); }
  static Vector larger(Vector a, Vector b) { return _mm512_max_ps(a, b); }
  static Vector smaller(Vector a, Vector b) { return _mm512_min_ps(a, b); }
};

}  // namespace

const InstructionSet kVnni = instruction_set_of<Sums, WideFloats>("vnni");

}  // namespace hypervox::int8

#endif
