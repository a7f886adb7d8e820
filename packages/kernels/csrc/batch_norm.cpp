// The passes of batch normalisation. They are bound by memory, so the baseline instruction set serves.
// Sums are taken over fixed chunks of rows and joined in order, whatever the number of threads.
#include <algorithm>
#include <atomic>
#include <cstring>

#include "arrays.h"

namespace hypervox {
namespace {

constexpr int64_t kChunkRows = 256;

template <class Body>
void for_chunks(int64_t rows, int64_t columns, int threads, Body body) {
  check_threads(threads);
  py::gil_scoped_release unlocked;
  parallel_for(divide_up(rows, kChunkRows), rows * columns < 32768 ? 1 : threads, [&](int64_t chunk, int) {
    body(chunk, chunk * kChunkRows, std::min(rows, (chunk + 1) * kChunkRows));
  });
}

// Two sums per chunk and channel, each pair of lists on cache lines of its own.
template <class T>
class ChunkSums {
 public:
  ChunkSums(int64_t rows, int64_t columns)
      : stride_(round_up(columns, 16)), sums_(divide_up(rows, kChunkRows) * 2 * stride_) {}
  T* first(int64_t chunk) const { return sums_.data() + 2 * chunk * stride_; }
  T* second(int64_t chunk) const { return first(chunk) + stride_; }
  void clear(int64_t chunk) const { std::fill_n(first(chunk), 2 * stride_, T(0)); }

 private:
  int64_t stride_;
  Scratch<T> sums_;
};

// plain += g, and weighted += g * (x - centre); without a gradient, g is x - centre.
template <bool HasGradient, class T>
void add_row(const T* x, const T* g, const T* centre, int64_t columns, T* __restrict plain, T* __restrict weighted) {
  for (int64_t c = 0; c < columns; ++c) {
    const T centred = x[c] - centre[c], factor = HasGradient ? g[c] : centred;
    plain[c] += factor;
    weighted[c] += factor * centred;
  }
}

// The (2, channels) mean and biased variance.
template <class T>
Array<T> moments(Array<T> array, int threads) {
  const auto x = input_matrix(array);
  const ChunkSums<T> sums(x.rows, x.columns);
  // Centring a chunk on its first row keeps the squares small where the mean dwarfs the spread.
  for_chunks(x.rows, x.columns, threads, [&](int64_t chunk, int64_t first, int64_t last) {
    sums.clear(chunk);
    for (int64_t row = first; row < last; ++row) {
      add_row<false, T>(x[row], nullptr, x[first], x.columns, sums.first(chunk), sums.second(chunk));
    }
  });
  std::vector<double> mean(x.columns), squares(x.columns);
  for (int64_t chunk = 0, seen = 0; seen < x.rows; ++chunk, seen += kChunkRows) {
    const double count = std::min(kChunkRows, x.rows - seen), each = 1 / count, share = count / (seen + count);
    for (int64_t c = 0; c < x.columns; ++c) {
      const double sum = sums.first(chunk)[c], gap = x[seen][c] + sum * each - mean[c];
      squares[c] += sums.second(chunk)[c] - sum * sum * each + gap * gap * seen * share;
      mean[c] += gap * share;
    }
  }
  Array<T> result({int64_t{2}, x.columns});
  for (int64_t c = 0; c < x.columns; ++c) {
    result.mutable_data()[c] = static_cast<T>(mean[c]);
    result.mutable_data()[x.columns + c] = static_cast<T>(std::max(squares[c], 0.0) / x.rows);
  }
  return result;
}

// The (2, channels) sums of gradient, and of gradient * (x - mean).
template <class T>
Array<T> gradient_sums(Array<T> array, Array<T> gradient, Array<T> mean, int threads) {
  const auto x = input_matrix(array);
  const T *g = sized(gradient, array.size()), *centre = sized(mean, x.columns);
  const ChunkSums<T> sums(x.rows, x.columns);
  for_chunks(x.rows, x.columns, threads, [&](int64_t chunk, int64_t first, int64_t last) {
    sums.clear(chunk);
    for (int64_t row = first; row < last; ++row) {
      add_row<true>(x[row], g + row * x.columns, centre, x.columns, sums.first(chunk), sums.second(chunk));
    }
  });
  std::vector<double> totals(2 * x.columns);
  for (int64_t chunk = 0; chunk < divide_up(x.rows, kChunkRows); ++chunk) {
    for (int64_t c = 0; c < x.columns; ++c) {
      totals[c] += sums.first(chunk)[c];
      totals[x.columns + c] += sums.second(chunk)[c];
    }
  }
  Array<T> result({int64_t{2}, x.columns});
  std::transform(totals.begin(), totals.end(), result.mutable_data(), [](double v) { return static_cast<T>(v); });
  return result;
}

template <class T>
T rectified(T value) {
  return value < 0 ? T(0) : value;
}

// (x - mean) * scale + shift, with one of each per channel. Every pass takes it from here, so all round alike.
template <class T>
struct Affine {
  Matrix<const T> x;
  const T *mean, *scale, *shift;

  Affine(const Array<T>& input, const Array<T>& means, const Array<T>& scales, const Array<T>& shifts)
      : x(input_matrix(input)),
        mean(sized(means, x.columns)),
        scale(sized(scales, x.columns)),
        shift(sized(shifts, x.columns)) {}

  T of(T value, int64_t c) const { return (value - mean[c]) * scale[c] + shift[c]; }

  // Writes finish(value, flat position, channel) for every value.
  template <class Finish>
  void write(Array<T>& output, int threads, Finish finish) const {
    const auto out = output_matrix(output);
    require(out.rows == x.rows && out.columns == x.columns, "the arrays' shapes do not match");
    for_chunks(x.rows, x.columns, threads, [&](int64_t, int64_t first, int64_t last) {
      for (int64_t row = first; row < last; ++row) write_row(row, out[row], finish);
    });
  }

  template <class Finish>
  void write_row(int64_t row, T* __restrict to, Finish finish) const {
    const T* from = x[row];
    for (int64_t c = 0; c < x.columns; ++c) to[c] = finish(of(from[c], c), row * x.columns + c, c);
  }
};

// Writes the affine map or its ReLU.
template <class T>
void rescale(Array<T> x, Array<T> mean, Array<T> scale, Array<T> shift, bool relu, Array<T> out, int threads) {
  const Affine<T> affine(x, mean, scale, shift);
  if (relu) {
    affine.write(out, threads, [](T value, int64_t, int64_t) { return rectified(value); });
  } else {
    affine.write(out, threads, [](T value, int64_t, int64_t) { return value; });
  }
}

template <class T>
bool row_rectifies_to(const Affine<T>& affine, const T* from, const T* expected) {
  std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t> differing = 0, ours, theirs;
  for (int64_t c = 0; c < affine.x.columns; ++c) {
    const T value = rectified(affine.of(from[c], c));
    std::memcpy(&ours, &value, sizeof ours);
    std::memcpy(&theirs, expected + c, sizeof theirs);
    differing |= ours ^ theirs;
  }
  return !differing;
}

// Whether the ReLU of the affine map has every bit of `candidate`. With `copy`, x is copied there and read from there.
template <class T>
bool rectifies_to(Array<T> x, Array<T> mean, Array<T> scale, Array<T> shift, Array<T> candidate,
                  std::optional<Array<T>> copy, int threads) {
  const Affine<T> affine(x, mean, scale, shift);
  const int64_t columns = affine.x.columns;
  const T* expected = sized(candidate, x.size());
  T* kept = sized(copy, x.size()) ? copy->mutable_data() : nullptr;
  const T* source = kept ? kept : affine.x.data;
  std::atomic<bool> same{true};
  for_chunks(affine.x.rows, columns, threads, [&](int64_t, int64_t first, int64_t last) {
    for (int64_t row = first; row < last; ++row) {
      if (kept) std::copy_n(affine.x[row], columns, kept + row * columns);
      if (!row_rectifies_to(affine, source + row * columns, expected + row * columns)) same = false;
    }
  });
  return same;
}

// Writes the gradient where the affine map is positive or NaN, and 0 elsewhere, as torch's ReLU does.
template <class T>
void rectified_gradient(Array<T> x, Array<T> mean, Array<T> scale, Array<T> shift, Array<T> gradient_array,
                        Array<T> out, int threads) {
  const T* gradient = sized(gradient_array, x.size());
  Affine<T>(x, mean, scale, shift).write(out, threads, [gradient](T value, int64_t at, int64_t) {
    const T passed = gradient[at];  // Read on both sides of the choice, or the loop is not vectorised.
    return value <= 0 ? T(0) : passed;
  });
}

// Writes the affine map plus gradient * gain.
template <class T>
void input_gradient(Array<T> x, Array<T> mean, Array<T> scale, Array<T> shift, Array<T> gradient_array,
                    Array<T> gain_array, Array<T> out, int threads) {
  const Affine<T> affine(x, mean, scale, shift);
  const T *gradient = sized(gradient_array, x.size()), *gain = sized(gain_array, affine.x.columns);
  affine.write(out, threads, [gradient, gain](T value, int64_t at, int64_t c) { return value + gradient[at] * gain[c]; });
}

template <class T>
void bind(py::module_& module) {
  module.def("moments", moments<T>);
  module.def("gradient_sums", gradient_sums<T>);
  module.def("rescale", rescale<T>);
  module.def("rectifies_to", rectifies_to<T>);
  module.def("rectified_gradient", rectified_gradient<T>);
  module.def("input_gradient", input_gradient<T>);
}

}  // namespace

void bind_batch_norm(py::module_& module) {
  bind<float>(module);
  bind<double>(module);
}

}  // namespace hypervox
