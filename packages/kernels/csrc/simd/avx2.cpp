#ifdef HYPERVOX_X86

#include <immintrin.h>

#include "attention_tiles.h"
#include "conversions.h"
#include "tiles.h"

namespace hypervox {
namespace {

struct Single {
  using Scalar = float;
  using Vector = __m256;
  static constexpr int kLanes = 8, kRegisters = 16;
  static Vector splat(float x) { return _mm256_set1_ps(x); }
  static Vector load(const float* from) { return _mm256_loadu_ps(from); }
  static void store(float* to, Vector x) { _mm256_storeu_ps(to, x); }
  static Vector add(Vector a, Vector b) { return _mm256_add_ps(a, b); }
  static Vector subtract(Vector a, Vector b) { return _mm256_sub_ps(a, b); }
  static Vector multiply(Vector a, Vector b) { return _mm256_mul_ps(a, b); }
  static Vector maximum(Vector a, Vector b) { return _mm256_max_ps(a, b); }
  static Vector to_exponent(Vector x) { return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_castps_si256(x), 23)); }
  static Vector multiply_add(Vector a, Vector b, Vector c) { return _mm256_fmadd_ps(a, b, c); }
};

struct Double {
  using Scalar = double;
  using Vector = __m256d;
  static constexpr int kLanes = 4, kRegisters = 16;
  static Vector splat(double x) { return _mm256_set1_pd(x); }
  static Vector load(const double* from) { return _mm256_loadu_pd(from); }
  static void store(double* to, Vector x) { _mm256_storeu_pd(to, x); }
  static Vector add(Vector a, Vector b) { return _mm256_add_pd(a, b); }
  static Vector multiply_add(Vector a, Vector b, Vector c) { return _mm256_fmadd_pd(a, b, c); }
};

}  // namespace

const InstructionSet kAvx2{"avx2", tiles_for<Single>(), tiles_for<Double>(), kConversions,
                           attention_tiles_for<Single>()};

}  // namespace hypervox

#endif
