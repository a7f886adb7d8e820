// Sorted sets of cells: the sorting permutation, strided sets and generated sets.
#include <string>

#include "coords.h"
#include "keys.h"

namespace hypervox {
namespace {

template <class K>
struct Entry {
  K key;
  int32_t row;
};

// A stable radix sort over the bits that the layout uses.
template <class K>
void sort_entries(Buffer<Entry<K>>& entries, int64_t count, const Layout& layout) {
  const auto by_key = [](const Entry<K>& a, const Entry<K>& b) { return a.key < b.key; };
  if (std::is_sorted(entries.data(), entries.data() + count, by_key)) return;
  if (K::kWords > 2 || count < 256) return std::stable_sort(entries.data(), entries.data() + count, by_key);
  Buffer<Entry<K>> spare(count);
  for (int word = layout.words(); word--;) {
    const int passes = (layout.bits(word) + 10) / 11;
    for (int pass = 0; pass < passes; ++pass) {
      const int width = (layout.bits(word) + passes - 1) / passes, shift = pass * width;
      const auto digit = [&](int64_t i) { return entries[i].key.word[word] >> shift & ((1u << width) - 1); };
      std::vector<int64_t> next((size_t{1} << width) + 1);
      for (int64_t i = 0; i < count; ++i) ++next[digit(i) + 1];
      for (size_t d = 1; d < next.size(); ++d) next[d] += next[d - 1];
      for (int64_t i = 0; i < count; ++i) spare[next[digit(i)]++] = entries[i];
      std::swap(entries, spare);
    }
  }
}

int64_t floor_divide(int64_t value, int64_t step) { return value / step - (value % step < 0); }

const int64_t* checked_steps(const Array<int64_t>& step, const Cells& cells) {
  require(step.size() == cells.columns, "expected one step per column");
  for (int64_t c = 0; c < cells.columns; ++c) {
    require(1 <= step.data()[c] && step.data()[c] <= kMaxReach, "a step must be from 1 to 2**40");
  }
  return step.data();
}

// Sorts the entries and returns their distinct cells, times `scale`. `ranks`, unless null, receives
// the result's row for each entry's row. Called without the GIL.
template <class K>
void distinct_cells(Buffer<Entry<K>>& entries, int64_t count, const Layout& layout, const std::vector<int64_t>& scale,
                    int64_t* ranks, Array<int32_t>& result) {
  sort_entries(entries, count, layout);
  int64_t found = 0;
  K previous = K::past_the_end();
  for (int64_t i = 0; i < count; ++i) {
    const Entry<K> entry = entries[i];
    found += !(entry.key == previous);
    entries[found - 1].key = previous = entry.key;
    if (ranks) ranks[entry.row] = found - 1;
  }
  const int64_t columns = scale.size();
  int32_t* out;
  {
    py::gil_scoped_acquire locked;
    result = make_array<int32_t>({found, columns});
    out = result.mutable_data();
  }
  for (int64_t i = 0; i < found; ++i) {
    for (int64_t c = 0; c < columns; ++c) {
      const int64_t value = layout.unpack(entries[i].key, c) * scale[c];
      if (value != static_cast<int32_t>(value)) {
        throw std::invalid_argument("the new coordinate " + std::to_string(value) + " is outside the int32 range");
      }
      *out++ = static_cast<int32_t>(value);
    }
  }
}

}  // namespace

Array<int32_t> sort_order(Array<int32_t> array) {
  const Cells cells(array);
  auto result = make_array<int32_t>({cells.count});
  int32_t* order = result.mutable_data();
  {
    py::gil_scoped_release unlocked;
    const Layout layout{Bounds(cells)};
    layout.with_key_type([&](auto key) {
      using K = decltype(key);
      Buffer<Entry<K>> entries(cells.count);
      for (int32_t row = 0; row < cells.count; ++row) entries[row] = {layout.pack<K>(cells[row]), row};
      sort_entries(entries, cells.count, layout);
      for (int64_t i = 0; i < cells.count; ++i) order[i] = entries[i].row;
    });
  }
  return result;
}

py::tuple stride(Array<int32_t> array, Array<int64_t> step) {
  const Cells cells(array);
  const int64_t* first_step = checked_steps(step, cells);
  const std::vector<int64_t> steps(first_step, first_step + cells.columns);
  Array<int32_t> result;
  auto parents = make_array<int64_t>({cells.count});
  int64_t* ranks = parents.mutable_data();
  {
    py::gil_scoped_release unlocked;
    Bounds bounds(cells);
    std::vector<int> shifts(cells.columns, -1);  // Steps that are powers of two need no division.
    for (int64_t c = 0; c < cells.columns; ++c) {
      bounds.low[c] = floor_divide(bounds.low[c], steps[c]);
      bounds.high[c] = floor_divide(bounds.high[c], steps[c]);
      for (int shift = 0; shift <= 40; ++shift) {
        if (steps[c] == int64_t{1} << shift) shifts[c] = shift;
      }
    }
    const Layout layout(bounds);
    layout.with_key_type([&](auto key) {
      using K = decltype(key);
      Buffer<Entry<K>> entries(cells.count);
      std::vector<int64_t> coarse(cells.columns);
      for (int32_t row = 0; row < cells.count; ++row) {
        for (int64_t c = 0; c < cells.columns; ++c) {
          const int64_t value = cells[row][c];
          coarse[c] = shifts[c] >= 0 ? value >> shifts[c] : floor_divide(value, steps[c]);
        }
        entries[row] = {layout.pack<K>(coarse.data()), row};
      }
      distinct_cells(entries, cells.count, layout, steps, ranks, result);
    });
  }
  return py::make_tuple(result, parents);
}

Array<int32_t> generate(Array<int32_t> array, Array<int64_t> offset_array, Array<int64_t> step) {
  const Cells cells(array);
  const Rows<int64_t> offsets = checked_offsets(offset_array, cells);
  const int64_t* steps = checked_steps(step, cells);
  require(cells.count * offsets.count < std::numeric_limits<int32_t>::max(),
          "cells times offsets must be below 2**31 to generate a set");
  Array<int32_t> result;
  {
    py::gil_scoped_release unlocked;
    Bounds bounds(cells);
    bounds.widen(Bounds(offsets));
    const Layout layout(bounds);
    // A cell moved by an offset is aligned where their remainders cancel.
    const auto remainder = [&](int64_t value, int64_t c) { return value - floor_divide(value, steps[c]) * steps[c]; };
    std::vector<int64_t> wanted(offsets.count * cells.columns), actual(cells.columns);
    for (size_t i = 0; i < wanted.size(); ++i) wanted[i] = remainder(-offsets.data[i], i % cells.columns);
    layout.with_key_type([&](auto key) {
      using K = decltype(key);
      std::vector<K> moves(offsets.count);
      for (int64_t k = 0; k < offsets.count; ++k) moves[k] = layout.step<K>(offsets[k]);
      Buffer<Entry<K>> entries(cells.count * offsets.count);
      int64_t count = 0;
      for (int32_t row = 0; row < cells.count; ++row) {
        const K origin = layout.pack<K>(cells[row]);
        for (int64_t c = 0; c < cells.columns; ++c) actual[c] = remainder(cells[row][c], c);
        for (int64_t k = 0; k < offsets.count; ++k) {
          if (std::equal(actual.begin(), actual.end(), &wanted[k * cells.columns])) {
            entries[count++] = {origin + moves[k], row};
          }
        }
      }
      distinct_cells(entries, count, layout, std::vector<int64_t>(cells.columns, 1), nullptr, result);
    });
  }
  return result;
}

}  // namespace hypervox
