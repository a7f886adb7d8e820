// Distinct cells in order of first occurrence, through a hash table.
#include "coords.h"
#include "keys.h"

namespace hypervox {
namespace {

template <class K>
uint64_t hash(const K& key) {
  uint64_t mixed = 0;
  for (const uint64_t word : key.word) {
    mixed = (mixed ^ word) * 0x9E3779B97F4A7C15;
    mixed = (mixed ^ mixed >> 32) * 0xD6E8FEB86659FD93;
  }
  return mixed;
}

// Numbers the distinct cells as they appear, and returns how many there are.
template <class K>
int64_t number_cells(const Cells& cells, const Layout& layout, int64_t* inverse) {
  int bits = 4;
  while ((int64_t{1} << bits) < cells.count + cells.count / 2) ++bits;
  const uint64_t mask = (uint64_t{1} << bits) - 1;
  Buffer<int32_t> slots(mask + 1);
  std::fill_n(slots.data(), mask + 1, -1);
  Buffer<K> distinct(cells.count);
  int32_t found = 0;

  // Hashing a batch ahead of probing it lets the cache misses overlap.
  constexpr int64_t kBatch = 64;
  K keys[kBatch];
  uint64_t homes[kBatch];
  for (int64_t first = 0; first < cells.count; first += kBatch) {
    const int64_t size = std::min(kBatch, cells.count - first);
    for (int64_t i = 0; i < size; ++i) {
      keys[i] = layout.pack<K>(cells[first + i]);
      homes[i] = hash(keys[i]) >> (64 - bits);
#ifdef __GNUC__
      __builtin_prefetch(&slots[homes[i]]);
#endif
    }
    for (int64_t i = 0; i < size; ++i) {
      uint64_t slot = homes[i];
      while (slots[slot] >= 0 && !(distinct[slots[slot]] == keys[i])) slot = (slot + 1) & mask;
      if (slots[slot] < 0) {
        distinct[found] = keys[i];
        slots[slot] = found++;
      }
      inverse[first + i] = slots[slot];
    }
  }
  return found;
}

}  // namespace

py::tuple unique(Array<int32_t> array) {
  const Cells cells(array);
  auto inverse = make_array<int64_t>({cells.count});
  int64_t* numbers = inverse.mutable_data();
  int64_t found = 0;
  {
    py::gil_scoped_release unlocked;
    const Layout layout{Bounds(cells)};
    layout.with_key_type([&](auto key) { found = number_cells<decltype(key)>(cells, layout, numbers); });
  }
  auto index = make_array<int64_t>({found}), counts = make_array<int64_t>({found});
  int64_t *first_rows = index.mutable_data(), *sizes = counts.mutable_data();
  {
    py::gil_scoped_release unlocked;
    std::fill_n(sizes, found, 0);
    for (int64_t row = cells.count; row--;) {
      first_rows[numbers[row]] = row;
      ++sizes[numbers[row]];
    }
  }
  return py::make_tuple(index, inverse, counts);
}

}  // namespace hypervox
