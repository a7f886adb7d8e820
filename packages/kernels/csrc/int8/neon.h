// What the NEON tiles share, with and without the dot product. Both multiply signed bytes only.
#pragma once

#include <arm_neon.h>

#include "epilogue.h"

namespace hypervox::int8 {
namespace {

struct NeonSums {
  using Vector = int32x4_t;
  static constexpr int kLanes = 4, kSignedInputs = 1, kMaxPanels = 1;
  static int8x16_t spread(int32_t word) { return veorq_s8(vreinterpretq_s8_s32(vdupq_n_s32(word)), vdupq_n_s8(-128)); }
  static Vector load(const int32_t* from) { return vld1q_s32(from); }
  static void store(int32_t* to, Vector x) { vst1q_s32(to, x); }
  static Vector add(Vector a, Vector b) { return vaddq_s32(a, b); }
};

}  // namespace
}  // namespace hypervox::int8
