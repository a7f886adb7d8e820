#if defined(__aarch64__) || defined(_M_ARM64)

#include <arm_neon.h>

#include "tiles.h"

namespace hypervox {
namespace {

struct Single {
  using Scalar = float;
  using Vector = float32x4_t;
  static constexpr int kLanes = 4, kRegisters = 32;
  static Vector splat(float x) { return vdupq_n_f32(x); }
  static Vector load(const float* from) { return vld1q_f32(from); }
  static void store(float* to, Vector x) { vst1q_f32(to, x); }
  static Vector add(Vector a, Vector b) { return vaddq_f32(a, b); }
  static Vector multiply_add(Vector a, Vector b, Vector c) { return vfmaq_f32(c, a, b); }
};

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

const InstructionSet kNeon{"neon", tiles_for<Single>(), tiles_for<Double>()};

}  // namespace hypervox

#endif
