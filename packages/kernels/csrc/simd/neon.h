// NEON's vectors of float, which the tiles for pairs of bfloat16 share.
#pragma once

#include <arm_neon.h>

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
  static Vector subtract(Vector a, Vector b) { return vsubq_f32(a, b); }
  static Vector multiply(Vector a, Vector b) { return vmulq_f32(a, b); }
  static Vector maximum(Vector a, Vector b) { return vmaxq_f32(a, b); }
  static Vector to_exponent(Vector x) { return vreinterpretq_f32_u32(vshlq_n_u32(vreinterpretq_u32_f32(x), 23)); }
  static Vector multiply_add(Vector a, Vector b, Vector c) { return vfmaq_f32(c, a, b); }
};

}  // namespace
}  // namespace hypervox
