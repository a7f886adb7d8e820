// Checks the convolution and its weight gradient against plain loops, for each instruction set named on the
// command line. It needs no Python, so it can be cross-compiled and run under an emulator.
#include <algorithm>
#include <cstdio>
#include <new>
#include <numeric>
#include <random>
#include <vector>

#include "convolution.h"

namespace {

using namespace hypervox;

const Runtime kSerial{
    [](int64_t count, int threads, void (*task)(void*, int64_t, int), void* context) {
      for (int64_t i = 0; i < count; ++i) task(context, i, i % threads);
    },
    [](size_t bytes) {
      void* memory = ::operator new(bytes, std::align_val_t{64});
      std::fill_n(static_cast<unsigned char*>(memory), bytes, 0xFF);  // NaN, to expose a read before a write.
      return memory;
    },
    [](void* memory) { ::operator delete(memory, std::align_val_t{64}); }};

std::mt19937 generator(0);

// Small integers: their sums are exact in any order, so results must be equal, not merely close.
template <class T>
std::vector<T> integers(int64_t count) {
  std::vector<T> values(count);
  for (T& value : values) value = static_cast<int>(generator() % 9) - 4;
  return values;
}

struct Shape {
  int64_t rows, source_rows, volume, block_rows, in, out;
};

// Each output row has each of its neighbours with probability 1/2.
struct RandomMap {
  struct Pair {
    int64_t offset, source, target;
  };
  std::vector<Pair> pairs;
  std::vector<int32_t> order, sources, ranks;
  std::vector<int64_t> starts{0};
  PairMap map;

  explicit RandomMap(const Shape& s) : order(s.rows) {
    std::iota(order.begin(), order.end(), 0);
    std::shuffle(order.begin(), order.end(), generator);
    for (int64_t first = 0; first < s.rows; first += s.block_rows) {
      for (int64_t k = 0; k < s.volume; ++k) {
        for (int64_t rank = first; rank < std::min(s.rows, first + s.block_rows); ++rank) {
          if (generator() % 2) continue;
          sources.push_back(generator() % s.source_rows);
          ranks.push_back(rank);
          pairs.push_back({k, sources.back(), order[rank]});
        }
        starts.push_back(pairs.size());
      }
    }
    map = {order.data(), starts.data(), sources.data(), ranks.data(), s.rows, s.volume, starts.back(), s.block_rows};
  }
};

// `variant` switches on the epilogue, transposed weights and mirrored offsets.
template <class T>
bool agrees(const Shape& s, bool variant) {
  const RandomMap random(s);
  const auto features = integers<T>(s.source_rows * s.in), gradient = integers<T>(s.rows * s.out);
  const auto kernel = integers<T>(s.volume * s.in * s.out), bias = integers<T>(s.out);
  const Weights<T> weights{kernel.data(), s.in * s.out, variant ? 1 : s.out, variant ? s.in : 1};

  std::vector<T> sums(gradient.size()), outer(kernel.size());
  for (const auto& [k, source, target] : random.pairs) {
    for (int64_t c = 0; c < s.in; ++c) {
      for (int64_t j = 0; j < s.out; ++j) {
        const T x = features[source * s.in + c];
        sums[target * s.out + j] += x * kernel[k * s.in * s.out + c * weights.in_stride + j * weights.out_stride];
        outer[((variant ? s.volume - 1 - k : k) * s.in + c) * s.out + j] += x * gradient[target * s.out + j];
      }
    }
  }
  for (size_t i = 0; variant && i < sums.size(); ++i) sums[i] = std::max<T>(0, sums[i] + bias[i % s.out] + gradient[i]);

  constexpr int kThreads = 2;
  std::vector<T> found_sums(sums.size(), T(0.5)), found_outer(outer.size(), T(0.5));
  const Matrix<const T> input{features.data(), s.source_rows, s.in};
  const Epilogue<T> epilogue{variant ? bias.data() : nullptr, variant ? gradient.data() : nullptr, variant};
  check_map(random.map, s.source_rows, kThreads);
  convolve<T>(input, weights, random.map, epilogue, {found_sums.data(), s.rows, s.out}, kThreads);
  weight_gradient<T>(input, {gradient.data(), s.rows, s.out}, random.map, variant, found_outer.data(), kThreads);
  return found_sums == sums && found_outer == outer;
}

}  // namespace

int main(int count, char** arguments) {
  runtime = &kSerial;
  std::vector<Shape> shapes{{0, 1, 3, 16, 4, 4}, {1, 1, 1, 16, 1, 1}, {20000, 900, 2, 512, 3, 5}, {40, 30, 27, 32, 36, 160}};
  for (int64_t in : {1, 3, 8, 21}) {
    for (int64_t out = 1; out <= 40; ++out) shapes.push_back({23 + 3 * out, 50, 3, 64, in, out});
  }
  int passed = 0, failed = 0;
  for (int i = 1; i < count; ++i) {
    select_instruction_set(arguments[i]);
    for (const Shape& s : shapes) {
      for (const bool variant : {false, true}) {
        const bool good = agrees<float>(s, variant) && agrees<double>(s, variant);
        ++(good ? passed : failed);
        if (!good) std::printf("%s is wrong for %d rows, %d to %d channels\n", arguments[i], int(s.rows), int(s.in), int(s.out));
      }
    }
  }
  std::printf("%d passed, %d failed\n", passed, failed);
  return failed || !passed;
}
