// The search for neighbours, by merging sorted keys.
#pragma once

#include <numeric>

#include "keys.h"

// Keeps a rare path from taking registers in a hot loop.
#ifdef __GNUC__
#define HYPERVOX_NO_INLINE __attribute__((noinline))
#else
#define HYPERVOX_NO_INLINE
#endif

namespace hypervox {

struct SortedCells {
  Cells cells;
  const int32_t* order;

  SortedCells(const Array<int32_t>& array, const Array<int32_t>& permutation)
      : cells(array), order(permutation.data()) {
    require(permutation.size() == cells.count, "an order must have one entry per cell");
  }

  bool is(const SortedCells& other) const {
    return cells.data == other.cells.data && order == other.order && cells.count == other.cells.count;
  }

  // The keys in ascending order, then a sentinel that ends every scan.
  template <class K>
  Buffer<K> keys(const Layout& layout, bool distinct, int threads) const {
    constexpr int64_t kChunk = 16384;
    Buffer<K> sorted(cells.count + 1);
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
    sorted[cells.count] = K::past_the_end();
    return sorted;
  }
};

template <class K>
class Search {
 public:
  Search(const SortedCells& source, const SortedCells& target, const Rows<int64_t>& offsets, const Layout& layout,
         int threads)
      : source_count_(source.cells.count), source_keys_(source.keys<K>(layout, true, threads)), own_target_keys_(0) {
    const bool same = source.is(target);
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
      const bool continues_run = previous && std::equal(previous, previous + columns - 1, offsets[k]) &&
                                 previous[columns - 1] != offsets[k][columns - 1];
      moves_.push_back({layout.step<K>(offsets[k]), k, continues_run});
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
      if (!move.continues_run) merge(target, count, step, ranks);
      visit(move.offset, [=](int64_t i) {
        // Along the last axis, a neighbour is at or just after the place of the one before.
        const K wanted = target[i] + step;
        int64_t rank = ranks[i];
        if (source[rank] < wanted) rank = gallop(rank, wanted);
        const bool present = source[rank] == wanted;
        ranks[i] = static_cast<int32_t>(rank + present);
        return std::make_pair(rank, present);
      });
    }
  }

 private:
  struct Move {
    K step;
    int64_t offset;
    bool continues_run;  // Differs from the move before on the last axis, and only there.
  };

  // The first rank from `rank` on whose key is not below `wanted`.
  HYPERVOX_NO_INLINE int64_t gallop(int64_t rank, const K wanted) const {
    const K* source = source_keys_.data();
    int64_t reach = 1;
    for (; rank + reach < source_count_ && source[rank + reach] < wanted; reach *= 2) rank += reach;
    return std::lower_bound(source + rank, source + std::min(rank + reach, source_count_), wanted) - source;
  }

  // Sets each target's rank to the first source that is not below it, once moved. A turn passes either a
  // source or a target, with no branch to mispredict. Each turn waits for the one before, so the turns are
  // cut into equal stretches that advance together.
  void merge(const K* target, int64_t count, const K step, int32_t* ranks) const {
    constexpr int kLanes = 6;
    const K* source = source_keys_.data();
    const int64_t low = gallop(0, target[0] + step), high = gallop(low, target[count - 1] + step);
    const int64_t turns = count + high - low, stretch = turns / kLanes;
    if (turns > 16 * count) {  // Few targets among many sources.
      for (int64_t i = 0, rank = low; i < count; ++i) ranks[i] = static_cast<int32_t>(rank = gallop(rank, target[i] + step));
      return;
    }
    int64_t row[kLanes], opening_row[kLanes];
    for (int lane = 0; lane < kLanes; ++lane) {
      const int64_t done = lane * stretch;
      int64_t least = std::max<int64_t>(0, done - (high - low)), most = std::min(count, done);
      while (least < most) {
        const int64_t i = (least + most) / 2;
        source[low + done - i - 1] < target[i] + step ? most = i : least = i + 1;
      }
      row[lane] = opening_row[lane] = least;
    }
    const auto take_turn = [&](int64_t& i, int64_t turn) {
      const int64_t rank = low + turn - i;
      ranks[i] = static_cast<int32_t>(rank);
      i += !(source[rank] < target[i] + step);
    };
    for (int64_t turn = 0; turn < stretch; ++turn) {
      for (int lane = 0; lane < kLanes; ++lane) take_turn(row[lane], lane * stretch + turn);
    }
    for (int64_t turn = kLanes * stretch; turn < turns; ++turn) take_turn(row[kLanes - 1], turn);
    // A target that two stretches share holds the earlier one's unfinished rank.
    for (const int64_t i : opening_row) ranks[i] = static_cast<int32_t>(gallop(ranks[i], target[i] + step));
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
  bounds.widen(Bounds(offsets));
  if (!source.is(target)) bounds.include(Bounds(source.cells));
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

inline void check_search(const SortedCells& source, const SortedCells& target, int threads) {
  require(source.cells.columns == target.cells.columns, "the two sets of cells differ in their number of columns");
  require(1 <= threads && threads <= 4096, "threads must be from 1 to 4096");
}

}  // namespace hypervox
