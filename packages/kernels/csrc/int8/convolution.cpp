// As with floats, a task owns a block of output rows and a group of their columns. Its sums are exact, so neither the
// threads nor the instruction set can change a bit of the result.
#include "convolution.h"

#include <algorithm>

namespace hypervox::int8 {
namespace {

// Wide groups read each input row fewer times; narrow ones keep sums and weights in cache, and threads busy.
int64_t group_panels(int64_t panels, int64_t blocks, int threads) {
  constexpr int64_t kWidest = 8, kNarrowest = 2;
  int64_t groups = divide_up(panels, kWidest);
  while (groups * blocks < 8 * threads && panels >= 2 * groups * kNarrowest) groups *= 2;
  return divide_up(panels, groups);
}

}  // namespace

void convolve(Matrix<const uint8_t> features, const int32_t* weights, bool mirrored, const PairMap& map,
              const Epilogue& epilogue, int threads) {
  if (!map.rows) return;
  const int64_t words = divide_up(features.columns, 4);
  if (features.columns % 4) {  // The tiles read whole words. The weights of the added channels are zero.
    Scratch<uint8_t> padded(features.rows * 4 * words);
    std::fill_n(padded.data(), features.rows * 4 * words, 0);
    for (int64_t i = 0; i < features.rows; ++i)
      std::copy_n(features[i], features.columns, padded.data() + i * 4 * words);
    return convolve({padded.data(), features.rows, 4 * words}, weights, mirrored, map, epilogue, threads);
  }
  const InstructionSet& isa = instruction_set();
  const int64_t panels = divide_up(epilogue.out_columns, kPanelColumns),
                panel_size = (kStartLines + words) * kPanelColumns;
  const int64_t per_group = group_panels(panels, map.blocks(), threads), groups = divide_up(panels, per_group);
  const int64_t block_size = (std::min(map.block_rows, map.rows) + 1) * per_group * kPanelColumns;
  Scratch<int32_t> scratch(threads * block_size);
  parallel_for(map.blocks() * groups, threads, [&](int64_t task, int worker) {
    const int64_t block = task / groups, first_panel = task % groups * per_group;
    const int64_t first_rank = block * map.block_rows, rows = std::min(map.block_rows, map.rows - first_rank);
    const int64_t count = std::min(per_group, panels - first_panel), stride = count * kPanelColumns;
    int32_t* sums = scratch.data() + worker * block_size;
    std::fill_n(sums, (rows + 1) * stride, 0);
    for (int64_t k = 0; k < map.volume; ++k) {
      const int64_t* start = map.starts + block * map.volume + k;
      const int32_t* panel = weights + ((mirrored ? map.volume - 1 - k : k) * panels + first_panel) * panel_size;
      isa.add_products({features.data, words, map.sources + *start, map.ranks + *start, start[1] - *start,
                        map.pairs - *start, first_rank, panel, count, sums, rows});
    }
    const int64_t column = first_panel * kPanelColumns, used = std::min(stride, epilogue.out_columns - column);
    isa.finish_sums({sums, stride, rows, used, map.order + first_rank, 0, column}, epilogue);
  });
}

template <class T>
void recode(Matrix<const T> values, const Epilogue& epilogue, int threads) {
  constexpr int64_t kRows = 2048;
  const InstructionSet& isa = instruction_set();
  parallel_for(divide_up(values.rows, kRows), threads, [&](int64_t task, int) {
    const int64_t first = task * kRows, rows = std::min(kRows, values.rows - first);
    const Block<T> block{values[first], values.columns, rows, values.columns, nullptr, first, 0};
    if constexpr (sizeof(T) == 1) {
      isa.finish_bytes(block, epilogue);
    } else {
      isa.finish_floats(block, epilogue);
    }
  });
}

template void recode(Matrix<const float>, const Epilogue&, int);
template void recode(Matrix<const uint8_t>, const Epilogue&, int);

}  // namespace hypervox::int8
