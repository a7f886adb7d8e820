#include "epilogue.h"

namespace hypervox::int8 {
namespace {

// 16-byte vectors where the compiler has them, and otherwise scalars. Neighbouring products add up in 16 bits.
struct Sums {
#ifdef __GNUC__
  typedef int32_t Vector __attribute__((vector_size(16)));
  typedef uint32_t Words __attribute__((vector_size(16)));
  typedef int16_t Halves __attribute__((vector_size(16)));
  typedef uint16_t UnsignedHalves __attribute__((vector_size(16)));

  static UnsignedHalves spread(int32_t word) { return UnsignedHalves(word + Vector{}); }
  static Vector multiply_add(UnsignedHalves inputs, Vector words, Vector sum) {
    const Halves low = Halves(UnsignedHalves(words) << 8) >> 8, high = Halves(words) >> 8;
    const Vector pairs = Vector(low * Halves(inputs & 255) + high * Halves(inputs >> 8));
    return sum + (Vector(Words(pairs) << 16) >> 16) + (pairs >> 16);
  }
#else
  using Vector = int32_t;

  static int32_t spread(int32_t word) { return word; }
  static Vector multiply_add(int32_t inputs, Vector weights, Vector sum) {
    for (int shift = 0; shift < 32; shift += 8) sum += uint8_t(inputs >> shift) * int8_t(weights >> shift);
    return sum;
  }
#endif
  static constexpr int kLanes = sizeof(Vector) / 4, kSignedInputs = 0, kMaxPanels = 1;
  static constexpr int rows(int) { return 4; }
  static Vector load(const int32_t* from) {
    Vector x;
    std::memcpy(&x, from, sizeof x);
    return x;
  }
  static void store(int32_t* to, Vector x) { std::memcpy(to, &x, sizeof x); }
  static Vector add(Vector a, Vector b) { return a + b; }
};

}  // namespace

const InstructionSet kPortable = instruction_set_of<Sums>("portable");

}  // namespace hypervox::int8
