#include "attention_tiles.h"
#include "conversions.h"
#include "tiles.h"

namespace hypervox {
namespace {

// 16-byte vectors where the compiler has them, and otherwise scalars.
template <class T>
struct Portable {
  using Scalar = T;
#ifdef __GNUC__
  typedef T Vector __attribute__((vector_size(16)));
#else
  using Vector = T;
#endif
  static constexpr int kLanes = sizeof(Vector) / sizeof(T), kRegisters = 15;  // One is left for the product.
  static Vector splat(T x) { return x - Vector{}; }
  static Vector load(const T* from) {
    Vector x;
    std::memcpy(&x, from, sizeof x);
    return x;
  }
  static void store(T* to, Vector x) { std::memcpy(to, &x, sizeof x); }
  static Vector add(Vector a, Vector b) { return a + b; }
  static Vector subtract(Vector a, Vector b) { return a - b; }
  static Vector multiply(Vector a, Vector b) { return a * b; }
  static Vector maximum(Vector a, Vector b) { return a > b ? a : b; }
  static Vector to_exponent(Vector x) {
    uint32_t bits[sizeof x / sizeof(uint32_t)];
    std::memcpy(bits, &x, sizeof x);
    for (uint32_t& lane : bits) lane <<= 23;
    std::memcpy(&x, bits, sizeof x);
    return x;
  }
  static Vector multiply_add(Vector a, Vector b, Vector c) { return a * b + c; }
};

}  // namespace

const InstructionSet kPortable{"portable", tiles_for<Portable<float>>(), tiles_for<Portable<double>>(), kConversions,
                              attention_tiles_for<Portable<float>>()};

}  // namespace hypervox
