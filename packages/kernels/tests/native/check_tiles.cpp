// Checks the convolutions, the weight gradient and attention against plain loops, for each instruction set named on the
// command line. It needs no Python, so it can be cross-compiled and run under an emulator.
#include <cmath>
#include <cstdio>
#include <cstring>

#include "cases.h"
#include "check_attention.h"
#include "int8/convolution.h"

namespace {

constexpr int kThreads = 2;

// The values as they are stored. bfloat16 keeps eight significant bits, and a tie goes to the even one.
template <class S, class T>
std::vector<S> stored(const std::vector<T>& values) {
  std::vector<S> found(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    if constexpr (kIsNarrow<S>) {
      int exponent;
      const float fraction = std::frexp(values[i], &exponent),
                  rounded = std::ldexp(std::nearbyint(256 * fraction), exponent - 8);
      uint32_t bits;
      std::memcpy(&bits, &rounded, sizeof bits);
      found[i] = bits >> 16;
    } else {
      found[i] = values[i];
    }
  }
  return found;
}

// `variant` switches on the epilogue, transposed weights and mirrored offsets.
template <class S, class T = Wide<S>>
bool agrees(const Shape& s, bool variant) {
  const RandomMap random(s);
  const auto features = integers<T>(s.source_rows * s.in), gradient = integers<T>(s.rows * s.out);
  const auto kernel = integers<T>(s.volume * s.in * s.out), bias = integers<T>(s.out);
  const auto x = stored<S>(features), g = stored<S>(gradient), w = stored<S>(kernel), b = stored<S>(bias);
  const Weights<S> weights{w.data(), s.in * s.out, variant ? 1 : s.out, variant ? s.in : 1};

  std::vector<T> sums(gradient.size()), outer(kernel.size());
  for (const auto& [k, source, target] : random.pairs) {
    for (int64_t c = 0; c < s.in; ++c) {
      for (int64_t j = 0; j < s.out; ++j) {
        const T value = features[source * s.in + c];
        sums[target * s.out + j] += value * kernel[k * s.in * s.out + c * weights.in_stride + j * weights.out_stride];
        outer[((variant ? s.volume - 1 - k : k) * s.in + c) * s.out + j] += value * gradient[target * s.out + j];
      }
    }
  }
  for (size_t i = 0; variant && i < sums.size(); ++i) sums[i] = std::max<T>(0, sums[i] + bias[i % s.out] + gradient[i]);

  auto found_sums = stored<S>(std::vector<T>(sums.size(), T(0.5)));
  std::vector<T> found_outer(outer.size(), T(0.5));
  const Matrix<const S> input{x.data(), s.source_rows, s.in};
  const Epilogue<S> epilogue{variant ? b.data() : nullptr, variant ? g.data() : nullptr, variant};
  check_map(random.map, s.source_rows, kThreads);
  convolve<S>(input, weights, random.map, epilogue, {found_sums.data(), s.rows, s.out}, kThreads);
  weight_gradient<S>(input, {g.data(), s.rows, s.out}, random.map, variant, found_outer.data(), kThreads);
  return found_sums == stored<S>(sums) && found_outer == outer;
}

std::vector<uint8_t> bytes(int64_t count) {
  std::vector<uint8_t> values(count);
  for (uint8_t& value : values) value = generator() % 3 ? generator() : 255;
  return values;
}

// `variant` switches on mirrored offsets, a residual, a ReLU and bytes for the result.
bool agrees_in_int8(const Shape& s, bool variant) {
  using namespace int8;
  const RandomMap random(s);
  const auto features = bytes(s.source_rows * s.in), zeros = bytes(s.in), residual = bytes(s.rows * s.out);
  const int64_t panels = divide_up(s.out, kPanelColumns), lines = kStartLines + divide_up(s.in, 4);
  std::vector<int32_t> kernel(s.volume * s.in * s.out), packed(s.volume * panels * lines * kPanelColumns);
  for (size_t i = 0; i < kernel.size(); ++i) {
    const int64_t k = i / s.out / s.in, c = i / s.out % s.in, j = i % s.out;
    kernel[i] = generator() % 2 ? static_cast<int>(generator() % 129) - 64 : generator() % 2 ? 64 : -64;
    int32_t* column = &packed[(k * panels + j / kPanelColumns) * lines * kPanelColumns + j % kPanelColumns];
    column[0] -= kernel[i] * zeros[c];
    column[kPanelColumns] -= kernel[i] * (zeros[c] - 128);
    reinterpret_cast<int8_t*>(column + (kStartLines + c / 4) * kPanelColumns)[c % 4] = kernel[i];
  }
  std::vector<int64_t> sums(s.rows * s.out);
  for (const auto& [k, source, target] : random.pairs) {
    const int32_t* matrix = &kernel[(variant ? s.volume - 1 - k : k) * s.in * s.out];
    for (int64_t i = 0; i < s.in * s.out; ++i) {
      sums[target * s.out + i % s.out] += (features[source * s.in + i / s.out] - zeros[i / s.out]) * matrix[i];
    }
  }

  // Powers of two, so that every step of the epilogue is exact.
  const std::vector<float> one(s.out, 1), four(s.out, 4), eight(s.out, 8), inverse_scale(s.out, 1.0f / 128);
  std::vector<float> floats(sums.size());
  std::vector<uint8_t> codes(sums.size());
  const int8::Epilogue plain{one.data(), four.data(), nullptr, nullptr, false, nullptr, nullptr, floats.data(), s.out};
  const int8::Epilogue coded{one.data(),           four.data(), residual.data(), eight.data(), true,
                             inverse_scale.data(), four.data(), codes.data(),    s.out};
  int8::convolve({features.data(), s.source_rows, s.in}, packed.data(), variant, random.map, variant ? coded : plain,
                 kThreads);
  for (size_t i = 0; i < sums.size(); ++i) {
    const double code =
        std::min(255.0, std::nearbyint(std::max<int64_t>(0, sums[i] + 4 + 8 * residual[i]) / 128.0 + 4));
    if (variant ? codes[i] != code : floats[i] != sums[i] + 4) return false;
  }
  return true;
}

}  // namespace

int main(int count, char** arguments) {
  runtime = &kSerial;
  std::vector<Shape> shapes{
      {0, 1, 3, 16, 4, 4}, {1, 1, 1, 16, 1, 1}, {20000, 900, 2, 512, 3, 5}, {40, 30, 27, 32, 36, 160}};
  for (int64_t in : {1, 3, 8, 21}) {
    for (int64_t out = 1; out <= 40; ++out) shapes.push_back({23 + 3 * out, 50, 3, 64, in, out});
  }
  int passed = 0, failed = 0;
  for (int i = 1; i < count; ++i) {
    select_instruction_set(arguments[i]);
    std::printf("%s: int8 by %s, bfloat16 %s\n", arguments[i], int8::instruction_set().name,
                pair_tiles() ? "in pairs" : "widened");
    for (const int channels : {1, 8, 15, 16, 24, 48, 128}) {
      const bool good = agrees_in_attention(channels, kThreads);
      ++(good ? passed : failed);
      if (!good) std::printf("attention is wrong for %d channels\n", channels);
    }
    for (const Shape& s : shapes) {
      for (const bool variant : {false, true}) {
        const std::pair<const char*, bool> results[] = {{"float32", agrees<float>(s, variant)},
                                                        {"float64", agrees<double>(s, variant)},
                                                        {"bfloat16", agrees<BFloat16>(s, variant)},
                                                        {"int8", agrees_in_int8(s, variant)}};
        for (const auto& [type, good] : results) {
          ++(good ? passed : failed);
          if (!good)
            std::printf("%s is wrong for %d rows, %d to %d channels\n", type, int(s.rows), int(s.in), int(s.out));
        }
      }
    }
  }
  std::printf("%d passed, %d failed\n", passed, failed);
  return failed || !passed;
}
