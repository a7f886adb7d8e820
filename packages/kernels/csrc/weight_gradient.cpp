// Each offset's pairs are cut into chunks by the map alone, and the chunks' sums are added in order. So
// the result does not depend on the number of threads.
#include <algorithm>

#include "convolution.h"

namespace hypervox {
namespace {

struct Chunk {
  int64_t offset, first_block, last_block, pairs;
  int64_t slot;  // Its partial sum's place, or -1 where it is its offset's only chunk and sums into the result.
};

// In order of offset, then of block. Every offset has at least one.
std::vector<Chunk> cut(const PairMap& map) {
  const int64_t size = std::max<int64_t>(4096, map.pairs / 256);
  std::vector<Chunk> chunks;
  for (int64_t k = 0; k < map.volume; ++k) {
    chunks.push_back({k, 0, 0, 0, -1});
    for (int64_t block = 0; block < map.blocks(); ++block) {
      if (chunks.back().pairs >= size) chunks.push_back({k, block, block, 0, -1});
      const int64_t* start = map.starts + block * map.volume + k;
      chunks.back().pairs += start[1] - *start;
      chunks.back().last_block = block + 1;
    }
  }
  return chunks;
}

}  // namespace

template <class T>
void weight_gradient(Matrix<const T> features, Matrix<const T> gradient, const PairMap& map, bool mirrored, T* out,
                     int threads) {
  const int64_t channels = features.columns, columns = gradient.columns;
  if (!channels || !columns) return;
  const Tiles<T>& isa = tiles<T>();
  const Panels panels(isa, columns);
  const int64_t stride = panels.count * panels.width, size = channels * stride;
  const auto result = [&](int64_t k) { return out + (mirrored ? map.volume - 1 - k : k) * channels * columns; };

  std::vector<Chunk> chunks = cut(map);
  std::vector<int64_t> first_slot(map.volume + 1);
  int64_t slots = 0, longest = 0;
  for (Chunk& chunk : chunks) {
    if (stride != columns || chunk.first_block > 0 || chunk.last_block < map.blocks()) chunk.slot = slots++;
    first_slot[chunk.offset + 1] = slots;
    longest = std::max(longest, chunk.pairs);
  }
  // Chunks over the same rows run together, while those rows are in cache.
  std::stable_sort(chunks.begin(), chunks.end(), [](const Chunk& a, const Chunk& b) { return a.first_block < b.first_block; });

  const int64_t list_size = longest + kOuterBatch;
  Scratch<T> partials(slots * size), packed(threads * kOuterPanelRows * stride);
  Scratch<const T*> lists(threads * 2 * list_size);
  parallel_for(chunks.size(), threads, [&](int64_t task, int worker) {
    const Chunk& chunk = chunks[task];
    const T **feature_rows = lists.data() + worker * 2 * list_size, **gradient_rows = feature_rows + list_size;
    int64_t count = 0;
    for (int64_t block = chunk.first_block; block < chunk.last_block; ++block) {
      const int64_t* start = map.starts + block * map.volume + chunk.offset;
      for (int64_t p = start[0]; p < start[1]; ++p, ++count) {
        feature_rows[count] = features[map.sources[p]];
        gradient_rows[count] = gradient[map.order[map.ranks[p]]];
      }
    }
    std::fill_n(feature_rows + count, kOuterBatch, features.data);
    std::fill_n(gradient_rows + count, kOuterBatch, gradient.data);
    T* sums = chunk.slot < 0 ? result(chunk.offset) : partials.data() + chunk.slot * size;
    std::fill_n(sums, size, T(0));
    isa.add_outer_products[panels.vectors - 1]({feature_rows, gradient_rows, count, channels, columns, panels.count,
                                                packed.data() + worker * kOuterPanelRows * stride, sums});
  });

  constexpr int64_t kChannelsPerTask = 32;
  const int64_t bands = divide_up(channels, kChannelsPerTask);
  parallel_for(slots ? map.volume * bands : 0, threads, [&](int64_t task, int) {
    const int64_t k = task / bands, low = task % bands * kChannelsPerTask;
    for (int64_t slot = first_slot[k]; slot < first_slot[k + 1]; ++slot) {
      for (int64_t c = low; c < std::min(channels, low + kChannelsPerTask); ++c) {
        const T* from = partials.data() + slot * size + c * stride;
        T* to = result(k) + c * columns;
        if (slot == first_slot[k]) std::fill_n(to, columns, T(0));
        for (int64_t j = 0; j < columns; ++j) to[j] += from[j];
      }
    }
  });
}

template void weight_gradient(Matrix<const float>, Matrix<const float>, const PairMap&, bool, float*, int);
template void weight_gradient(Matrix<const double>, Matrix<const double>, const PairMap&, bool, double*, int);

}  // namespace hypervox
