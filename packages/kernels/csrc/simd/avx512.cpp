#ifdef HYPERVOX_X86

#include "avx512.h"

#include "attention_tiles.h"
#include "conversions.h"
#include "tiles.h"

namespace hypervox {
namespace {

struct Double {
  using Scalar = double;
  using Vector = __m512d;
  static constexpr int kLanes = 8, kRegisters = 32;
  static Vector splat(double x) { return _mm512_set1_pd(x); }
  static Vector load(const double* from) { return _mm512_loadu_pd(from); }
  static void store(double* to, Vector x) { _mm512_storeu_pd(to, x); }
  static Vector add(Vector a, Vector b) { return _mm512_add_pd(a, b); }
  static Vector multiply_add(Vector a, Vector b, Vector c) { return _mm512_fmadd_pd(a, b, c); }
};

}  // namespace

const InstructionSet kAvx512{"avx512", tiles_for<Single>(), tiles_for<Double>(), kConversions,
                             attention_tiles_for<Single>()};

}  // namespace hypervox

#endif
