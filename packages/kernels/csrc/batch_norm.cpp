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

// A row's share of a matrix's checksum. Shares add modulo 2**64, so their order is free.
template <bool Rectify, class T>
uint64_t row_checksum(const T* values, int64_t row, int64_t columns) {
  std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t> sum = 0, bits;
  for (int64_t c = 0; c < columns; ++c) {
    const T value = Rectify ? rectified(values[c]) : values[c];
    std::memcpy(&bits, &value, sizeof bits);
    sum += bits ^ bits >> 15;
  }
  return sum * (2 * static_cast<uint64_t>(row) + 1);
}

template <class T>
uint64_t checksum(Array<T> array, int threads) {
  const auto x = input_matrix(array);
  std::atomic<uint64_t> total{0};
  for_chunks(x.rows, x.columns, threads, [&](int64_t, int64_t first, int64_t last) {
    uint64_t sum = 0;
    for (int64_t row = first; row < last; ++row) sum += row_checksum<false>(x[row], row, x.columns);
    total += sum;
  });
  return total;
}

// (x - mean) * scale + shift, with one of each per channel.
template <class T>
struct Affine {
  Matrix<const T> x;
  const T *mean, *scale, *shift;
  Matrix<T> out;

  Affine(const Array<T>& input, const Array<T>& means, const Array<T>& scales, const Array<T>& shifts, Array<T>& output)
      : x(input_matrix(input)),
        mean(sized(means, x.columns)),
        scale(sized(scales, x.columns)),
        shift(sized(shifts, x.columns)),
        out(output_matrix(output)) {
    require(out.rows == x.rows && out.columns == x.columns, "the arrays' shapes do not match");
  }

  template <class Finish>
  void write_row(int64_t row, Finish finish) const {
    const T* from = x[row];
    T* __restrict to = out[row];
    for (int64_t c = 0; c < x.columns; ++c) to[c] = finish((from[c] - mean[c]) * scale[c] + shift[c], c);
  }
};

// Writes the affine map or its ReLU. If `summed`, returns the checksum of its ReLU.
template <class T>
uint64_t rescale(Array<T> x, Array<T> mean, Array<T> scale, Array<T> shift, bool relu, bool summed, Array<T> out,
                 int threads) {
  const Affine<T> affine(x, mean, scale, shift, out);
  std::atomic<uint64_t> total{0};
  for_chunks(affine.x.rows, affine.x.columns, threads, [&](int64_t, int64_t first, int64_t last) {
    uint64_t sum = 0;
    for (int64_t row = first; row < last; ++row) {
      if (relu) {
        affine.write_row(row, [](T value, int64_t) { return rectified(value); });
      } else {
        affine.write_row(row, [](T value, int64_t) { return value; });
      }
      if (summed) sum += row_checksum<true>(affine.out[row], row, affine.x.columns);
    }
    total += sum;
  });
  return total;
}

// Writes the affine map plus gradient * gain.
template <class T>
void input_gradient(Array<T> x, Array<T> mean, Array<T> scale, Array<T> shift, Array<T> gradient_array,
                    Array<T> gain_array, Array<T> out, int threads) {
  const Affine<T> affine(x, mean, scale, shift, out);
  const int64_t columns = affine.x.columns;
  const T *gradient = sized(gradient_array, x.size()), *gain = sized(gain_array, columns);
  for_chunks(affine.x.rows, columns, threads, [&](int64_t, int64_t first, int64_t last) {
    for (int64_t row = first; row < last; ++row) {
      affine.write_row(row, [from = gradient + row * columns, gain](T value, int64_t c) { return value + from[c] * gain[c]; });
    }
  });
}

template <class T>
void bind(py::module_& module) {
  module.def("moments", moments<T>);
  module.def("gradient_sums", gradient_sums<T>);
  module.def("checksum", checksum<T>);
  module.def("rescale", rescale<T>);
  module.def("input_gradient", input_gradient<T>);
}

}  // namespace

void bind_batch_norm(py::module_& module) {
  bind<float>(module);
  bind<double>(module);
}

}  // namespace hypervox
