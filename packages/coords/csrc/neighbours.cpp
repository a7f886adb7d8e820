// Neighbour maps, by merging sorted keys.
#include <numeric>

#include "coords.h"
#include "keys.h"

namespace hypervox {
namespace {

constexpr int64_t kLookAhead = 4;

struct SortedCells {
  Cells cells;
  const int32_t* order;

  SortedCells(const Array<int32_t>& array, const Array<int32_t>& permutation)
      : cells(array), order(permutation.data()) {
    require(permutation.size() == cells.count, "an order must have one entry per cell");
  }

  // The keys in ascending order, then sentinels that end every scan.
  template <class K>
  Buffer<K> keys(const Layout& layout, bool distinct, int threads) const {
    constexpr int64_t kChunk = 16384;
    Buffer<K> sorted(cells.count + kLookAhead);
    const auto key_at = [&](int64_t rank) {
      require(0 <= order[rank] && order[rank] < cells.count, "an order names a row that does not exist");
      return layout.pack<K>(cells[order[rank]]);
    };
    parallel_for((cells.count + kChunk - 1) / kChunk, threads, [&](int64_t chunk, int) {
      const int64_t first = chunk * kChunk, last = std::min(cells.count, first + kChunk);
      K previous = first ? key_at(first - 1) : K{};
      for (int64_t rank = first; rank < last; ++rank) {
        const K key = sorted[rank] = key_at(rank);
        if (rank && !(previous < key)) {
          require(previous == key && order[rank - 1] < order[rank], "an order does not sort its cells");
          require(!distinct, "the cells to search in must be distinct");
        }
        previous = key;
      }
    });
    std::fill_n(sorted.data() + cells.count, kLookAhead, K::past_the_end());
    return sorted;
  }
};

template <class K>
class Search {
 public:
  Search(const SortedCells& source, const SortedCells& target, const Rows<int64_t>& offsets, const Layout& layout,
         int threads)
      : source_count_(source.cells.count), source_keys_(source.keys<K>(layout, true, threads)), own_target_keys_(0) {
    const bool same = source.cells.data == target.cells.data && source.order == target.order &&
                      source.cells.count == target.cells.count;
    if (!same) own_target_keys_ = target.keys<K>(layout, false, threads);
    target_keys_ = same ? source_keys_.data() : own_target_keys_.data();

    const int64_t columns = offsets.columns;
    std::vector<int64_t> ascending(offsets.count);
    std::iota(ascending.begin(), ascending.end(), 0);
    std::stable_sort(ascending.begin(), ascending.end(), [&](int64_t a, int64_t b) {
      return std::lexicographical_compare(offsets[a], offsets[a] + columns, offsets[b], offsets[b] + columns);
    });
    const int64_t* previous = nullptr;
    for (const int64_t k : ascending) {
      const bool continues_run = previous && std::equal(previous, previous + columns - 1, offsets[k]);
      if (continues_run) moves_.back().repeated = previous[columns - 1] == offsets[k][columns - 1];
      moves_.push_back({layout.step<K>(offsets[k]), k, continues_run, false});
      previous = offsets[k];
    }
  }

  // For each offset k, calls visit(k, probe). probe(i), for i from 0 to count - 1 in turn, gives the
  // source rank where the neighbour of target rank first + i would be, and whether it is there.
  template <class Visit>
  void block(int64_t first, int64_t count, int32_t* ranks, Visit visit) const {
    const K *source = source_keys_.data(), *target = target_keys_ + first;
    for (const Move& move : moves_) {
      const K step = move.step;
      const bool passes = !move.repeated;
      if (!move.continues_run) merge(target, count, step, ranks);
      visit(move.offset, [=](int64_t i) {
        // Along the last axis, a neighbour is at or just after the place of the one before.
        const K wanted = target[i] + step;
        int64_t rank = ranks[i];
        if (source[rank] < wanted) rank = gallop(rank, wanted);
        const bool present = source[rank] == wanted;
        ranks[i] = static_cast<int32_t>(rank + (present & passes));
        return std::make_pair(rank, present);
      });
    }
  }

 private:
  struct Move {
    K step;
    int64_t offset;
    bool continues_run;  // Differs from the move before only on the last axis.
    bool repeated;       // The next move is the same, and must find the same neighbours.
  };

  // The first rank from `rank` on whose key is not below `wanted`.
  int64_t gallop(int64_t rank, const K& wanted) const {
    const K* source = source_keys_.data();
    int64_t reach = kLookAhead;
    for (; rank + reach < source_count_ && source[rank + reach] < wanted; reach *= 2) rank += reach;
    return std::lower_bound(source + rank, source + std::min(rank + reach, source_count_), wanted) - source;
  }

  // Counting smaller keys, not branching on each, avoids a misprediction per row; several stretches of
  // rows advance together because each step must wait for the one before.
  void merge(const K* target, int64_t count, const K& step, int32_t* ranks) const {
    constexpr int kLanes = 4;
    const K* source = source_keys_.data();
    const auto advance = [&](int64_t& rank, int64_t i) {
      const K wanted = target[i] + step;
      int64_t smaller = 0;
      for (int64_t j = 0; j < kLookAhead; ++j) smaller += source[rank + j] < wanted;
      rank += smaller;
      if (smaller == kLookAhead) rank = gallop(rank, wanted);
      ranks[i] = static_cast<int32_t>(rank);
    };
    const int64_t stretch = count / kLanes;
    int64_t rank[kLanes] = {};
    for (int64_t i = 0; i < stretch; ++i) {
      for (int lane = 0; lane < kLanes; ++lane) advance(rank[lane], lane * stretch + i);
    }
    for (int64_t i = kLanes * stretch; i < count; ++i) advance(rank[kLanes - 1], i);
  }

  int64_t source_count_;
  Buffer<K> source_keys_, own_target_keys_;
  const K* target_keys_;
  std::vector<Move> moves_;
};

// Calls visit(block, worker, first rank, rows, k, probe) for each block of sorted targets and each offset.
template <class Visit>
void search_blocks(const SortedCells& source, const SortedCells& target, const Rows<int64_t>& offsets,
                   int64_t block_rows, int threads, Visit visit) {
  Bounds bounds(target.cells);
  const bool same = source.cells.data == target.cells.data && source.cells.count == target.cells.count;
  bounds.widen(Bounds(offsets));
  if (!same) bounds.include(Bounds(source.cells));
  const Layout layout(bounds);
  layout.with_key_type([&](auto key) {
    const Search<decltype(key)> search(source, target, offsets, layout, threads);
    Buffer<int32_t> ranks(threads * block_rows);
    parallel_for((target.cells.count + block_rows - 1) / block_rows, threads, [&](int64_t block, int worker) {
      const int64_t first = block * block_rows, rows = std::min(block_rows, target.cells.count - first);
      search.block(first, rows, &ranks[worker * block_rows],
                   [&](int64_t k, auto probe) { visit(block, worker, first, rows, k, probe); });
    });
  });
}

void check_search(const SortedCells& source, const SortedCells& target, int threads) {
  require(source.cells.columns == target.cells.columns, "the two sets of cells differ in their number of columns");
  require(1 <= threads && threads <= 4096, "threads must be from 1 to 4096");
}

struct Pair {
  int32_t source_rank, target_rank;
};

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

}  // namespace

Array<int32_t> neighbour_table(Array<int32_t> source_array, Array<int32_t> source_order, Array<int32_t> target_array,
                               Array<int32_t> target_order, Array<int64_t> offset_array, int threads) {
  const SortedCells source(source_array, source_order), target(target_array, target_order);
  check_search(source, target, threads);
  const Rows<int64_t> offsets = checked_offsets(offset_array, target.cells);
  auto result = make_array<int32_t>({target.cells.count, offsets.count});
  int32_t* table = result.mutable_data();
  {
    py::gil_scoped_release unlocked;
    // One entry more, so that the rank past the end can be read without a branch.
    Buffer<int32_t> source_rows(source.cells.count + 1);
    *std::copy_n(source.order, source.cells.count, source_rows.data()) = -1;
    const int64_t width = offsets.count;
    search_blocks(source, target, offsets, 256, threads,
                  [&](int64_t, int, int64_t first, int64_t rows, int64_t k, auto probe) {
                    for (int64_t i = 0; i < rows; ++i) {
                      const auto [rank, present] = probe(i);
                      table[target.order[first + i] * width + k] = source_rows[rank] | (int32_t{present} - 1);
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
  const int64_t blocks = (target.cells.count + block_rows - 1) / block_rows, segments = blocks * offsets.count;
  auto start_array = make_array<int64_t>({segments + 1});
  int64_t* starts = start_array.mutable_data();
  std::vector<PairStore> stores(threads);
  Buffer<const Pair*> stored(segments);
  {
    py::gil_scoped_release unlocked;
    search_blocks(source, target, offsets, block_rows, threads,
                  [&](int64_t block, int worker, int64_t first, int64_t rows, int64_t k, auto probe) {
                    Pair* pairs = stores[worker].reserve(rows);
                    int64_t found = 0;
                    for (int64_t i = 0; i < rows; ++i) {
                      const auto [rank, present] = probe(i);
                      pairs[found] = {static_cast<int32_t>(rank), static_cast<int32_t>(first + i)};
                      found += present;
                    }
                    stores[worker].keep(found);
                    stored[block * offsets.count + k] = pairs;
                    starts[block * offsets.count + k + 1] = found;
                  });
    starts[0] = 0;
    std::partial_sum(starts, starts + segments + 1, starts);
  }
  auto source_rows = make_array<int32_t>({starts[segments]}), target_ranks = make_array<int32_t>({starts[segments]});
  int32_t *rows = source_rows.mutable_data(), *ranks = target_ranks.mutable_data();
  {
    py::gil_scoped_release unlocked;
    parallel_for(blocks, threads, [&](int64_t block, int) {
      for (int64_t segment = block * offsets.count; segment < (block + 1) * offsets.count; ++segment) {
        const Pair* pair = stored[segment];
        for (int64_t p = starts[segment]; p < starts[segment + 1]; ++p, ++pair) {
          rows[p] = source.order[pair->source_rank];
          ranks[p] = pair->target_rank;
        }
      }
    });
  }
  return py::make_tuple(start_array, source_rows, target_ranks);
}

}  // namespace hypervox
