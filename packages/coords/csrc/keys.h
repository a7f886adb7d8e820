// Cells packed into integer keys that sort as the cells do, so that a neighbour is a key plus a constant.
#pragma once

#include <algorithm>
#include <vector>

#include "arrays.h"

namespace hypervox {

// The most significant word is first. No column straddles two words, so sums never carry between them.
template <int Words>
struct Key {
  static constexpr int kWords = Words;
  uint64_t word[Words];

  static Key past_the_end() {
    Key key;
    std::fill_n(key.word, Words, ~uint64_t{0});
    return key;
  }
  Key operator+(const Key& other) const {
    Key sum;
    for (int w = 0; w < Words; ++w) sum.word[w] = word[w] + other.word[w];
    return sum;
  }
  bool operator==(const Key& other) const {
    uint64_t difference = 0;
    for (int w = 0; w < Words; ++w) difference |= word[w] ^ other.word[w];
    return difference == 0;
  }
  bool operator<(const Key& other) const {
    for (int w = 0; w < Words - 1; ++w) {
      if (word[w] != other.word[w]) return word[w] < other.word[w];
    }
    return word[Words - 1] < other.word[Words - 1];
  }
};

// The least and greatest value of each column; zeros for no rows.
struct Bounds {
  std::vector<int64_t> low, high;

  template <class T>
  explicit Bounds(const Rows<T>& rows) : low(rows.columns), high(rows.columns) {
    if (!rows.count) return;
    // Sixteen rows at a time are one long row, which vectorises for any number of columns.
    const int64_t width = 16 * rows.columns, total = rows.count * rows.columns;
    std::vector<T> least(width), most(width);
    for (int64_t i = 0; i < width; ++i) least[i] = most[i] = rows.data[i % rows.columns];
    for (int64_t first = 0; first < total; first += width) {
      for (int64_t i = 0, n = std::min(width, total - first); i < n; ++i) {
        const T value = rows.data[first + i];
        least[i] = value < least[i] ? value : least[i];
        most[i] = value > most[i] ? value : most[i];
      }
    }
    for (int64_t i = 0; i < width; ++i) {
      const int64_t c = i % rows.columns;
      low[c] = i == c ? least[i] : std::min<int64_t>(low[c], least[i]);
      high[c] = i == c ? most[i] : std::max<int64_t>(high[c], most[i]);
    }
  }

  void include(const Bounds& other) {
    for (size_t c = 0; c < low.size(); ++c) {
      low[c] = std::min(low[c], other.low[c]);
      high[c] = std::max(high[c], other.high[c]);
    }
  }

  // Makes room for these cells moved by any of the offsets.
  void widen(const Bounds& offsets) {
    for (size_t c = 0; c < low.size(); ++c) {
      low[c] += std::min<int64_t>(offsets.low[c], 0);
      high[c] += std::max<int64_t>(offsets.high[c], 0);
    }
  }
};

class Layout {
 public:
  explicit Layout(const Bounds& bounds) : fields_(bounds.low.size()), word_bits_{0} {
    for (size_t c = fields_.size(); c--;) {
      int bits = 0;
      while ((bounds.high[c] - bounds.low[c]) >> bits) ++bits;
      // The top bit stays clear, so that past_the_end() exceeds every key.
      if (word_bits_.back() + bits > 63) word_bits_.push_back(0);
      fields_[c] = {bounds.low[c], words() - 1, word_bits_.back(), bits};
      word_bits_.back() += bits;
    }
    std::reverse(word_bits_.begin(), word_bits_.end());
    for (Field& field : fields_) field.word = words() - 1 - field.word;
  }

  int words() const { return static_cast<int>(word_bits_.size()); }
  int bits(int word) const { return word_bits_[word]; }

  template <class K, class T>
  K pack(const T* cell) const {
    K key{};
    for (const Field& f : fields_) key.word[word<K>(f)] += static_cast<uint64_t>(*cell++ - f.low) << f.shift;
    return key;
  }

  // What moving a cell by `offset` adds to its key, modulo 2**64.
  template <class K>
  K step(const int64_t* offset) const {
    K key{};
    for (const Field& f : fields_) key.word[word<K>(f)] += static_cast<uint64_t>(*offset++) << f.shift;
    return key;
  }

  template <class K>
  int64_t unpack(const K& key, int64_t column) const {
    const Field& f = fields_[column];
    return static_cast<int64_t>(key.word[word<K>(f)] >> f.shift & ((uint64_t{1} << f.bits) - 1)) + f.low;
  }

  // Calls `body` with a key of the narrowest type that holds this layout.
  template <class Body>
  void with_key_type(Body body) const {
    if (words() == 1) return body(Key<1>{});
    if (words() == 2) return body(Key<2>{});
    if (words() <= 4) return body(Key<4>{});
    if (words() <= 12) return body(Key<12>{});
    require(words() <= 64, "the extents of the coordinates need more than 64 words of 63 bits");
    body(Key<64>{});
  }

 private:
  struct Field {
    int64_t low;
    int word, shift, bits;
  };

  template <class K>
  static int word(const Field& field) {
    return K::kWords == 1 ? 0 : field.word;
  }

  std::vector<Field> fields_;
  std::vector<int> word_bits_;
};

}  // namespace hypervox
