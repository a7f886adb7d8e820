// Neighbour maps, as a table and as lists of pairs.
#include "coords.h"
#include "search.h"

namespace hypervox {
namespace {

struct Pair {
  int32_t source_rank, place_in_block;
};

// Writes the pairs of one block and one offset, with no branch to mispredict, and returns their end.
template <class Probe>
Pair* list_pairs(int64_t rows, Probe probe, Pair* end) {
  for (int64_t i = 0; i < rows; ++i) {
    const auto [rank, present] = probe(i);
    *end = {static_cast<int32_t>(rank), static_cast<int32_t>(i)};
    end += present;
  }
  return end;
}

// One worker's pairs, kept until their place in the result is known.
class alignas(64) PairStore {
 public:
  Pair* reserve(int64_t count) {
    if (free_ < count) {
      free_ = std::max<int64_t>(count, 1 << 17);
      next_ = slabs_.emplace_back(free_).data();
    }
    return next_;
  }
  void keep(int64_t count) { next_ += count, free_ -= count; }

 private:
  std::vector<Buffer<Pair>> slabs_;
  Pair* next_ = nullptr;
  int64_t free_ = 0;
};

// Within one set, an offset's pairs turned round are those of its negative. So where the list read
// backwards is its own negative, only the offsets from zero up are searched.
struct SearchedOffsets {
  struct Place {
    int64_t own, mirror;  // Indices in the whole list; the mirror is -1 where none is derived.
  };
  std::vector<int64_t> values;
  std::vector<Place> places;
  Rows<int64_t> rows;  // A view of `values`.

  SearchedOffsets(const SearchedOffsets&) = delete;
  SearchedOffsets(const Rows<int64_t>& offsets, bool within_one_set) : rows(offsets) {
    const int64_t last = offsets.count - 1, columns = offsets.columns;
    bool symmetric = within_one_set;
    for (int64_t k = 0; k <= last; ++k) {
      for (int64_t c = 0; c < columns; ++c) symmetric &= offsets[k][c] == -offsets[last - k][c];
    }
    for (int64_t k = 0; k <= last; ++k) {
      const int64_t *first = offsets[k], *end = first + columns;
      const int64_t* leading = std::find_if(first, end, [](int64_t value) { return value != 0; });
      const bool paired = symmetric && leading != end;
      if (paired && *leading < 0) continue;
      values.insert(values.end(), first, end);
      places.push_back({k, paired ? last - k : -1});
    }
    rows.data = values.data(), rows.count = places.size();
  }
};

}  // namespace

Array<int32_t> neighbour_table(Array<int32_t> source_array, Array<int32_t> source_order, Array<int32_t> target_array,
                               Array<int32_t> target_order, Array<int64_t> offset_array, int threads) {
  const SortedCells source(source_array, source_order), target(target_array, target_order);
  check_search(source, target, threads);
  const Rows<int64_t> offsets = checked_offsets(offset_array, target.cells);
  const int64_t volume = offsets.count, entries = target.cells.count * volume;
  const SearchedOffsets searched(offsets, source.is(target));

  auto result = make_array<int32_t>({target.cells.count, volume});
  int32_t* table = result.mutable_data();
  {
    py::gil_scoped_release unlocked;
    constexpr int64_t kChunk = 1 << 16, kBlockRows = 512;
    parallel_for((entries + kChunk - 1) / kChunk, threads, [&](int64_t chunk, int) {
      std::fill_n(table + chunk * kChunk, std::min(kChunk, entries - chunk * kChunk), -1);
    });
    search_blocks(source, target, searched.rows, kBlockRows, threads,
                  [&](int64_t, int, int64_t first, int64_t rows, int64_t j, auto probe) {
                    const int64_t own = searched.places[j].own, mirror = searched.places[j].mirror;
                    Pair pairs[kBlockRows];
                    for (const Pair *pair = pairs, *end = list_pairs(rows, probe, pairs); pair < end; ++pair) {
                      const int32_t source_row = source.order[pair->source_rank];
                      const int32_t target_row = target.order[first + pair->place_in_block];
                      table[target_row * volume + own] = source_row;
                      if (mirror >= 0) table[source_row * volume + mirror] = target_row;
                    }
                  });
  }
  return result;
}

py::tuple neighbour_pairs(Array<int32_t> source_array, Array<int32_t> source_order, Array<int32_t> target_array,
                          Array<int32_t> target_order, Array<int64_t> offset_array, int64_t block_rows, int threads) {
  const SortedCells source(source_array, source_order), target(target_array, target_order);
  check_search(source, target, threads);
  require(1 <= block_rows && block_rows <= 1 << 20, "block_rows must be from 1 to 2**20");
  const Rows<int64_t> offsets = checked_offsets(offset_array, target.cells);
  const int64_t volume = offsets.count, blocks = (target.cells.count + block_rows - 1) / block_rows;
  const SearchedOffsets searched(offsets, source.is(target));

  auto start_array = make_array<int64_t>({blocks * volume + 1});
  int64_t* starts = start_array.mutable_data();
  std::vector<PairStore> stores(threads);
  Buffer<std::pair<const Pair*, const Pair*>> found(searched.rows.count * blocks);
  // Visits one searched offset's pairs. Both ranks ascend, so the source's block only moves forward.
  const auto for_pairs = [&](int64_t j, auto visit) {
    for (int64_t block = 0, source_block = 0; block < blocks; ++block) {
      const auto [first, last] = found[j * blocks + block];
      for (const Pair* pair = first; pair < last; ++pair) {
        while (pair->source_rank >= (source_block + 1) * block_rows) ++source_block;
        visit(source_block, pair->source_rank, static_cast<int32_t>(block * block_rows + pair->place_in_block));
      }
    }
  };
  {
    py::gil_scoped_release unlocked;
    std::fill_n(starts, blocks * volume + 1, 0);
    search_blocks(source, target, searched.rows, block_rows, threads,
                  [&](int64_t block, int worker, int64_t, int64_t rows, int64_t j, auto probe) {
                    Pair *pairs = stores[worker].reserve(rows), *end = list_pairs(rows, probe, pairs);
                    stores[worker].keep(end - pairs);
                    found[j * blocks + block] = {pairs, end};
                    starts[block * volume + searched.places[j].own + 1] = end - pairs;
                  });
    parallel_for(searched.rows.count, threads, [&](int64_t j, int) {
      const int64_t mirror = searched.places[j].mirror;
      if (mirror < 0) return;
      std::vector<int64_t> counts(blocks);
      for_pairs(j, [&](int64_t source_block, int32_t, int32_t) { ++counts[source_block]; });
      for (int64_t block = 0; block < blocks; ++block) starts[block * volume + mirror + 1] = counts[block];
    });
    std::partial_sum(starts, starts + blocks * volume + 1, starts);
  }
  const int64_t total = starts[blocks * volume];
  auto source_rows = make_array<int32_t>({total}), target_ranks = make_array<int32_t>({total});
  int32_t *rows = source_rows.mutable_data(), *ranks = target_ranks.mutable_data();
  {
    py::gil_scoped_release unlocked;
    parallel_for(searched.rows.count, threads, [&](int64_t j, int) {
      const int64_t own = searched.places[j].own, mirror = searched.places[j].mirror;
      for (int64_t block = 0; block < blocks; ++block) {
        const auto [first, last] = found[j * blocks + block];
        for (int64_t i = 0, p = starts[block * volume + own]; i < last - first; ++i, ++p) {
          rows[p] = source.order[first[i].source_rank];
          ranks[p] = static_cast<int32_t>(block * block_rows + first[i].place_in_block);
        }
      }
      if (mirror < 0) return;
      int64_t open_block = -1, p = 0;
      for_pairs(j, [&](int64_t source_block, int32_t source_rank, int32_t target_rank) {
        if (source_block != open_block) p = starts[(open_block = source_block) * volume + mirror];
        rows[p] = source.order[target_rank];
        ranks[p++] = source_rank;
      });
    });
  }
  return py::make_tuple(start_array, source_rows, target_ranks);
}

}  // namespace hypervox
