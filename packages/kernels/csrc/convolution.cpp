// A task owns a block of output rows and a group of their columns, and adds the offsets in order. So
// there are no atomics, the sums stay in cache, and the result does not depend on the number of threads.
#include "convolution.h"

#include <algorithm>

namespace hypervox {
namespace {

// Lays one offset's weights out as (panel, in, panel width).
template <class T>
void pack(const T* from, const Weights<T>& weights, int64_t channels, int64_t columns, const Panels& panels, T* to) {
  const int64_t width = panels.width;
  for (int64_t first = 0; first < columns; first += width, to += channels * width) {
    const int64_t used = std::min(width, columns - first);
    if (used < width) std::fill_n(to, channels * width, T(0));
    const T* corner = from + first * weights.out_stride;
    if (weights.out_stride == 1) {
      for (int64_t c = 0; c < channels; ++c) std::copy_n(corner + c * weights.in_stride, used, to + c * width);
      continue;
    }
    // A transposed view: taking a few channels at a time reads and writes whole cache lines.
    for (int64_t low = 0; low < channels; low += 16) {
      const int64_t high = std::min(low + 16, channels);
      for (int64_t j = 0; j < used; ++j) {
        for (int64_t c = low; c < high; ++c) to[c * width + j] = corner[j * weights.out_stride + c * weights.in_stride];
      }
    }
  }
}

template <class T>
void finish_row(T* __restrict sums, const T* bias, const T* residual, bool relu, int64_t count, T* __restrict out) {
  if (bias) {
    for (int64_t j = 0; j < count; ++j) sums[j] += bias[j];
  }
  if (residual) {
    for (int64_t j = 0; j < count; ++j) sums[j] += residual[j];
  }
  if (relu) {
    for (int64_t j = 0; j < count; ++j) out[j] = sums[j] < 0 ? T(0) : sums[j];
  } else {
    std::copy_n(sums, count, out);
  }
}

template <class T>
bool all_within(const T* values, int64_t count, int64_t low, int64_t high) {
  T least = count ? values[0] : 0, most = least;
  for (int64_t i = 0; i < count; ++i) {
    least = values[i] < least ? values[i] : least;
    most = values[i] > most ? values[i] : most;
  }
  return !count || (low <= least && most < high);
}

}  // namespace

void check_map(const PairMap& map, int64_t source_rows, int threads) {
  const int64_t segments = map.blocks() * map.volume;
  require(map.starts[0] == 0 && map.starts[segments] == map.pairs && std::is_sorted(map.starts, map.starts + segments + 1),
          "the kernel map is damaged: its starts do not divide its pairs");
  parallel_for(map.blocks(), map.pairs < 65536 ? 1 : threads, [&](int64_t block, int) {
    const int64_t first = block * map.block_rows, last = std::min(map.rows, first + map.block_rows);
    const int64_t start = map.starts[block * map.volume], count = map.starts[(block + 1) * map.volume] - start;
    require(all_within(map.order + first, last - first, 0, map.rows) && all_within(map.ranks + start, count, first, last),
            "the kernel map is damaged: it names an output row that does not exist");
    require(all_within(map.sources + start, count, 0, source_rows),
            "the kernel map names an input row that the features do not have");
  });
}

template <class T>
void convolve(Matrix<const T> features, Weights<T> weights, const PairMap& map, Epilogue<T> epilogue, Matrix<T> out,
              int threads) {
  if (!out.rows || !out.columns) return;
  const Tiles<T>& isa = tiles<T>();
  const Panels panels(isa, out.columns);
  const int64_t channels = features.columns, panel_size = channels * panels.width;
  Scratch<T> packed(map.volume * panels.count * panel_size);
  parallel_for(map.volume, threads, [&](int64_t k, int) {
    T* to = packed.data() + k * panels.count * panel_size;
    pack(weights.data + k * weights.offset_stride, weights, channels, out.columns, panels, to);
  });

  // Wide groups read each input row fewer times; narrow ones keep sums and weights in cache, and threads busy.
  constexpr int64_t kGroupBytes = 512;
  const int64_t widest = std::max<int64_t>(1, kGroupBytes / sizeof(T) / panels.width);
  int64_t groups = divide_up(panels.count, widest);
  while (groups * map.blocks() < 8 * threads && panels.count * panels.width >= groups * 2 * 32 && groups < panels.count) {
    groups = std::min(2 * groups, panels.count);
  }
  const int64_t group_panels = divide_up(panels.count, groups);
  groups = divide_up(panels.count, group_panels);

  const int64_t block_size = std::min(map.block_rows, map.rows) * group_panels * panels.width;
  Scratch<T> scratch(threads * block_size);
  parallel_for(map.blocks() * groups, threads, [&](int64_t task, int worker) {
    const int64_t block = task / groups, first_panel = task % groups * group_panels;
    const int64_t first_rank = block * map.block_rows, rows = std::min(map.block_rows, map.rows - first_rank);
    const int64_t count = std::min(group_panels, panels.count - first_panel), stride = count * panels.width;
    T* sums = scratch.data() + worker * block_size;
    std::fill_n(sums, rows * stride, T(0));
    for (int64_t k = 0; k < map.volume; ++k) {
      const int64_t* start = map.starts + block * map.volume + k;
      const T* panel = packed.data() + (k * panels.count + first_panel) * panel_size;
      isa.add_products[panels.vectors - 1]({features.data, channels, map.sources + *start, map.ranks + *start,
                                            start[1] - *start, map.pairs - *start, first_rank, panel, count, sums});
    }
    const int64_t column = first_panel * panels.width, used = std::min(stride, out.columns - column);
    for (int64_t i = 0; i < rows; ++i) {
      // Sorted order scatters over the output, where the processor cannot see the next row coming.
      const int64_t ahead = map.order[first_rank + std::min(i + 12, rows - 1)] * out.columns + column;
      for (int64_t j = 0; j < used; j += 64 / sizeof(T)) {
        PREFETCH(out.data + ahead + j);
        if (epilogue.residual) PREFETCH(epilogue.residual + ahead + j);
      }
      const int64_t at = map.order[first_rank + i] * out.columns + column;
      finish_row(sums + i * stride, epilogue.bias ? epilogue.bias + column : nullptr,
                 epilogue.residual ? epilogue.residual + at : nullptr, epilogue.relu, used, out.data + at);
    }
  });
}

template void convolve(Matrix<const float>, Weights<float>, const PairMap&, Epilogue<float>, Matrix<float>, int);
template void convolve(Matrix<const double>, Weights<double>, const PairMap&, Epilogue<double>, Matrix<double>, int);

}  // namespace hypervox
