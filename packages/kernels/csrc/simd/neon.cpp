#if defined(__aarch64__) || defined(_M_ARM64)

#include "neon.h"

#include "attention_tiles.h"
#include "conversions.h"
#include "tiles.h"

namespace hypervox {
namespace {

struct Double {
  using Scalar = double;
  using Vector = float64x2_t;
  static constexpr int kLanes = 2, kRegisters = 32;
  static Vector splat(double x) { return vdupq_n_f64(x); }
  static Vector load(const double* from) { return vld1q_f64(from); }
  static void store(double* to, Vector x) { vst1q_f64(to, x); }
  static Vector add(Vector a, Vector b) { return vaddq_f64(a, b); }
  static Vector multiply_add(Vector a, Vector b, Vector c) { return vfmaq_f64(c, a, b); }
};

}  // namespace

const InstructionSet kNeon{"neon", tiles_for<Single>(), tiles_for<Double>(), kConversions,
                           attention_tiles_for<Single>()};

}  // namespace hypervox

#endif
