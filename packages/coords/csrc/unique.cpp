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

constexpr int kMostNarrowColumns = 16;

// The table is at most two thirds full.
int table_bits(int64_t count) {
  int bits = 4;
  while ((int64_t{1} << bits) < count + count / 2) ++bits;
  return bits;
}

void prefetch([[maybe_unused]] const void* address) {
#ifdef __GNUC__
  __builtin_prefetch(address);
#endif
}

// As `number_cells`, for keys that leave `number_bits` of a word free, which those of real scans do. A slot then holds
// a key and its number plus one, so a look-up touches one cache line, and branches only on a collision.
template <int Columns>  // 0 for any number up to kMostNarrowColumns
int64_t number_narrow_cells(const Cells& cells, const Layout& layout, int number_bits, int64_t* inverse) {
  const int64_t count = cells.count, columns = Columns ? Columns : cells.columns;
  const int bits = table_bits(count);
  const uint64_t mask = (uint64_t{1} << bits) - 1, number_mask = (uint64_t{1} << number_bits) - 1;
  const Buffer<uint64_t> table(mask + 1);
  uint64_t* const slots = table.data();
  std::fill_n(slots, mask + 1, 0);

  // A key is linear in its cell. Its constant term can go, since keys stay distinct modulo 2**64.
  uint64_t weights[Columns ? Columns : kMostNarrowColumns];
  std::vector<int64_t> unit(columns);
  for (int64_t c = 0; c < columns; ++c) {
    unit[c] = 1;
    weights[c] = layout.step<Key<1>>(unit.data()).word[0] << number_bits;
    unit[c] = 0;
  }

  // Hashing some rows ahead of probing lets the cache misses overlap.
  constexpr uint64_t kAhead = 64;
  uint64_t keys[kAhead], homes[kAhead], found = 0;
  const int32_t* cell = cells.data;
  for (uint64_t row = 0; row < count + kAhead; ++row) {
    const uint64_t place = row % kAhead;
    if (row >= kAhead) {
      const uint64_t key = keys[place];
      uint64_t slot = homes[place], entry;
      while (entry = slots[slot], std::min(entry, (entry ^ key) >> number_bits)) slot = (slot + 1) & mask;
      const uint64_t is_new = entry == 0;
      found += is_new;
      slots[slot] = entry |= (0 - is_new) & (key | found);
      inverse[row - kAhead] = (entry & number_mask) - 1;
    }
    if (row < static_cast<uint64_t>(count)) {
      uint64_t sum = 0;
      for (int64_t c = 0; c < columns; ++c) sum += static_cast<uint64_t>(*cell++) * weights[c];
      keys[place] = sum;
      homes[place] = hash(Key<1>{sum}) >> (64 - bits);
      prefetch(slots + homes[place]);
    }
  }
  return found;
}

// Numbers the distinct cells as they appear, and returns how many there are.
template <class K>
int64_t number_cells(const Cells& cells, const Layout& layout, int64_t* inverse) {
  const int bits = table_bits(cells.count);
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
      prefetch(&slots[homes[i]]);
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
    int number_bits = 1;
    while (cells.count >> number_bits) ++number_bits;
    if (layout.words() == 1 && layout.bits(0) + number_bits <= 64 && cells.columns <= kMostNarrowColumns) {
      const auto number = cells.columns == 3   ? number_narrow_cells<3>
                          : cells.columns == 4 ? number_narrow_cells<4>
                                               : number_narrow_cells<0>;
      found = number(cells, layout, number_bits, numbers);
    } else {
      layout.with_key_type([&](auto key) { found = number_cells<decltype(key)>(cells, layout, numbers); });
    }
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
