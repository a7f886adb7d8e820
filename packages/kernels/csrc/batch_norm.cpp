// The passes of batch normalisation. They are bound by memory, so the baseline instruction set serves.
// Sums are taken over fixed chunks of rows and joined in order, whatever the number of threads.
#include <algorithm>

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

// out = (x - mean) * scale + shift, plus gradient * gain where those are given.
template <class T>
void rescale(Array<T> array, Array<T> mean_array, Array<T> scale_array, Array<T> shift_array,
             std::optional<Array<T>> gradient, std::optional<Array<T>> gain_array, Array<T> out_array, int threads) {
  const auto x = input_matrix(array);
  const int64_t columns = x.columns;
  const T *mean = sized(mean_array, columns), *scale = sized(scale_array, columns), *shift = sized(shift_array, columns);
  const T *g = sized(gradient, array.size()), *gain = sized(gain_array, columns);
  require(!g == !gain && out_array.size() == array.size(), "the arrays' shapes do not match");
  T* result = out_array.mutable_data();
  for_chunks(x.rows, columns, threads, [=](int64_t, int64_t first, int64_t last) {
    for (int64_t row = first; row < last; ++row) {
      const T* in = x[row];
      T* __restrict out = result + row * columns;
      if (g) {
        const T* from = g + row * columns;
        for (int64_t c = 0; c < columns; ++c) out[c] = (in[c] - mean[c]) * scale[c] + shift[c] + from[c] * gain[c];
      } else {
        for (int64_t c = 0; c < columns; ++c) out[c] = (in[c] - mean[c]) * scale[c] + shift[c];
      }
    }
  });
}

template <class T>
void bind(py::module_& module) {
  module.def("moments", moments<T>);
  module.def("gradient_sums", gradient_sums<T>);
  module.def("rescale", rescale<T>);
}

}  // namespace

void bind_batch_norm(py::module_& module) {
  bind<float>(module);
  bind<double>(module);
}

}  // namespace hypervox
