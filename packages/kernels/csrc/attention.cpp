// A piece is a run of queries with one range of keys, so nothing is masked and no group meets another's NaN.
// Its queries lie along the vectors' lanes, so the softmax needs no sums across lanes and any width of head fills them.
#include "attention.h"

#include <algorithm>
#include <atomic>
#include <cfloat>
#include <cmath>
#include <cstring>
#include <numeric>
#include <vector>

#include "runtime.h"
#include "simd/dispatch.h"

namespace hypervox {
namespace {

constexpr int64_t kPieceQueries = 8 * kTileQueries;  // They share the work of packing each block of keys.
constexpr int64_t kBlockKeys = 64;                   // A tile of scores then takes 16 KiB of the L1 cache.
constexpr int64_t kLeastTaskPairs = 1 << 14;
constexpr int64_t kLineFloats = 16;
constexpr double kLog2E = 1.4426950408889634;

// Positions of queries or of keys.
struct Span {
  int64_t first, count;
  int64_t end() const { return first + count; }
  Span part(int64_t from, int64_t most) const { return {first + from, std::min(most, count - from)}; }
};

struct Piece {
  Span queries, keys;
};

void check_order(const int32_t* order, int64_t rows) {
  if (!order) return;
  std::vector<char> seen(rows);
  for (int64_t i = 0; i < rows; ++i) {
    require(0 <= order[i] && order[i] < rows && !seen[order[i]], "an order must name each row once");
    seen[order[i]] = true;
  }
}

std::vector<Piece> pieces_of(const Attention& call) {
  check_order(call.query_order, call.queries);
  check_order(call.key_order, call.keys);
  std::vector<Piece> pieces;
  for (int64_t first = 0, end = 0; first < call.queries; first = end) {
    const int64_t limit = std::min(first + kPieceQueries, call.queries);
    while (end < limit && call.starts[end] == call.starts[first] && call.ends[end] == call.ends[first]) ++end;
    const int64_t start = std::clamp<int64_t>(call.starts[first], 0, call.keys);
    pieces.push_back({{first, end - first}, {start, std::clamp<int64_t>(call.ends[first], start, call.keys) - start}});
  }
  return pieces;
}

// The first piece of each task, and then the number of pieces. With `own_keys`, no two tasks share a key.
std::vector<int64_t> task_bounds(const std::vector<Piece>& pieces, bool own_keys) {
  const int64_t count = pieces.size();
  std::vector<int64_t> least_ahead(count + 1, INT64_MAX), bounds{0};
  for (int64_t i = count - 1; own_keys && i >= 0; --i) {
    least_ahead[i] = std::min(least_ahead[i + 1], pieces[i].keys.count ? pieces[i].keys.first : INT64_MAX);
  }
  int64_t pairs = 0, reached = 0;
  for (int64_t i = 0; i < count; ++i) {
    const auto& [queries, keys] = pieces[i];
    pairs += queries.count * (keys.count + kLineFloats);  // Moving a row costs about as much as that many keys.
    if (keys.count) reached = std::max(reached, keys.end());
    if (i + 1 == count || (pairs >= kLeastTaskPairs && reached <= least_ahead[i + 1])) {
      bounds.push_back(i + 1);
      pairs = 0;
    }
  }
  return bounds;
}

// One head of one tensor, read or written by position.
template <class T>
struct Head {
  HeadRows<T> rows;
  const int32_t* order;
  int64_t head, channels;

  T* operator[](int64_t position) const { return rows.at(order ? order[position] : position, head); }

  // The rows of a small piece lie anywhere, and it has too little arithmetic to hide the wait for them.
  void prefetch(Span span) const {
    for (int64_t i = 0; i < std::min(span.count, kTileQueries); ++i) {
      const T* row = (*this)[span.first + i];
      for (int64_t c = 0; c < channels; c += kLineFloats) PREFETCH(row + c);
    }
    std::atomic_signal_fence(std::memory_order_seq_cst);  // GCC removes a function that only prefetches.
  }
};

// What the two passes share: one thread's scratch, the packing of rows into it, and the products.
//
// Packed rows have their channels side by side, padded to whole cache lines. Transposed rows are tiles of (channels,
// kTileQueries), and scores are (keys, kTileQueries).
class Pass {
 public:
  Pass(const Attention& call, float* scratch) : call_(call), next_(scratch) {}

  // Enough floats for either pass.
  static int64_t scratch_size(const Attention& call) {
    const int64_t width = padded(call.channels) + padded(call.value_channels);
    return kPieceQueries * (3 * width + 2) + 2 * kBlockKeys * (width + kTileQueries);
  }

 protected:
  static int64_t padded(int64_t channels) { return round_up(channels, kLineFloats); }

  float* take(int64_t floats) { return (next_ += floats) - floats; }
  int64_t in_lanes(int64_t count) const { return round_up(count, tiles_.lanes); }

  template <class T>
  Head<T> by_query(HeadRows<T> rows, int64_t head, int64_t channels) const {
    return {rows, call_.query_order, head, channels};
  }

  template <class T>
  Head<T> by_key(HeadRows<T> rows, int64_t head, int64_t channels) const {
    return {rows, call_.key_order, head, channels};
  }

  void prefetch(const Piece& piece, int64_t head) const {
    by_query(call_.query, head, channels_).prefetch(piece.queries);
    by_key(call_.key, head, channels_).prefetch(piece.keys);
    by_key(call_.value, head, value_channels_).prefetch(piece.keys);
  }

  static void pack(const Head<const float>& from, Span span, float* to) {
    const int64_t whole = from.channels / kLineFloats * kLineFloats;
    for (int64_t i = 0; i < span.count; ++i, to += padded(from.channels)) {
      const float* row = from[span.first + i];
      for (int64_t c = 0; c < whole; c += kLineFloats) std::memcpy(to + c, row + c, kLineFloats * sizeof(float));
      if (whole == from.channels) continue;
      std::fill_n(to + whole, kLineFloats, 0.0f);
      std::copy(row + whole, row + from.channels, to + whole);
    }
  }

  // Where channel 0 of a piece's query `i` lies among transposed rows.
  static int64_t column_of(int64_t i, int64_t channels) {
    return i / kTileQueries * kTileQueries * channels + i % kTileQueries;
  }

  void clear_transposed(int64_t from, int64_t count, int64_t channels, float* tiles) const {
    for (int64_t i = from; i < count; i += tiles_.lanes) tiles_.clear(tiles + column_of(i, channels), channels);
  }

  void transpose(const Head<const float>& from, Span span, float factor, float* tiles) const {
    clear_transposed(span.count / tiles_.lanes * tiles_.lanes, span.count, from.channels, tiles);
    for (int64_t i = 0; i < span.count; ++i) {
      const float* row = from[span.first + i];
      float* column = tiles + column_of(i, from.channels);
      for (int64_t c = 0; c < from.channels; ++c) column[c * kTileQueries] = row[c] * factor;
    }
  }

  static void write_column(const float* tiles, int64_t i, int64_t channels, float factor, float* row) {
    const float* column = tiles + column_of(i, channels);
    int64_t c = 0;
    for (; c + 4 <= channels; c += 4) {  // The compiler makes one vector of these.
      float four[4];
      for (int k = 0; k < 4; ++k) four[k] = column[(c + k) * kTileQueries] * factor;
      std::memcpy(row + c, four, sizeof four);
    }
    for (; c < channels; ++c) row[c] = column[c * kTileQueries] * factor;
  }

  // scores = packed keys @ transposed queries
  void score(const float* keys, const float* queries, int64_t channels, ScoreTile scores) const {
    const Strided left{keys, padded(channels), 1}, right{queries, kTileQueries, 1};
    tiles_.multiply({left, right, scores.keys, channels, scores.queries, scores.data, kTileQueries, false});
  }

  // transposed sums += packed values, transposed @ weights
  void add_by_query(const float* values, ScoreTile weights, int64_t channels, float* sums) const {
    const Strided left{values, 1, padded(channels)}, right{weights.data, kTileQueries, 1};
    tiles_.multiply({left, right, channels, weights.keys, weights.queries, sums, kTileQueries, true});
  }

  void drop(ScoreTile weights, int64_t head, int64_t first_query, int64_t first_key) const {
    if (!call_.dropout) return;
    tiles_.drop(weights, {static_cast<uint32_t>(call_.seed + head), static_cast<uint32_t>(first_query),
                          static_cast<uint32_t>(first_key), static_cast<int32_t>(call_.dropout * (1 << 24)),
                          static_cast<float>(1 / (1 - call_.dropout))});
  }

  const Attention& call_;
  const AttentionTiles& tiles_ = instruction_set().attention;
  float* next_;
  const int64_t channels_ = call_.channels, value_channels_ = call_.value_channels;
  const float score_factor_ = static_cast<float>(call_.scale * kLog2E);  // Scores are kept as powers of 2.
  float* queries_ = take(kPieceQueries * channels_);                     // Transposed.
  float* keys_ = take(kBlockKeys * padded(channels_));
  float* values_ = take(kBlockKeys * padded(value_channels_));
  float* scores_ = take(kBlockKeys * kTileQueries);
};

class Forward : Pass {
 public:
  using Pass::Pass;

  void run(const Piece& piece, const Piece& next, int64_t head, HeadRows<float> out, float* log_sums) {
    prefetch(next, head);
    by_query(out, head, value_channels_).prefetch(next.queries);
    const auto& [queries, keys] = piece;
    transpose(by_query(call_.query, head, channels_), queries, score_factor_, queries_);
    clear_transposed(0, queries.count, value_channels_, sums_);
    std::fill_n(highest_, in_lanes(queries.count), -FLT_MAX);
    std::fill_n(totals_, in_lanes(queries.count), keys.count ? 0.0f : 1.0f);
    for (int64_t j = 0; j < keys.count; j += kBlockKeys) add_block(queries, keys.part(j, kBlockKeys), head);

    const auto rows = by_query(out, head, value_channels_);
    for (int64_t i = 0; i < queries.count; ++i) {
      write_column(sums_, i, value_channels_, 1 / totals_[i], rows[queries.first + i]);
      log_sums[head * call_.queries + queries.first + i] = keys.count ? highest_[i] + std::log2(totals_[i]) : 0;
    }
  }

 private:
  void add_block(Span queries, Span block, int64_t head) {
    pack(by_key(call_.key, head, channels_), block, keys_);
    pack(by_key(call_.value, head, value_channels_), block, values_);
    for (int64_t i = 0; i < queries.count; i += kTileQueries) {
      const ScoreTile tile{scores_, block.count, in_lanes(queries.part(i, kTileQueries).count)};
      float* sums = sums_ + i * value_channels_;
      score(keys_, queries_ + i * channels_, channels_, tile);
      tiles_.weigh(tile, {highest_ + i, totals_ + i, sums, value_channels_});
      drop(tile, head, queries.first + i, block.first);
      add_by_query(values_, tile, value_channels_, sums);
    }
  }

  float* sums_ = take(kPieceQueries * value_channels_);  // Transposed.
  float* highest_ = take(kPieceQueries);
  float* totals_ = take(kPieceQueries);
};

class Backward : Pass {
 public:
  using Pass::Pass;

  void run(const Piece& piece, const Piece& next, int64_t head, HeadRows<const float> out, const float* log_sums,
           HeadRows<const float> incoming, const AttentionGradients& found) {
    prefetch(next, head);
    by_query(out, head, value_channels_).prefetch(next.queries);
    by_query(incoming, head, value_channels_).prefetch(next.queries);
    by_query(found.query, head, channels_).prefetch(next.queries);
    by_key(found.key, head, channels_).prefetch(next.keys);
    by_key(found.value, head, value_channels_).prefetch(next.keys);
    const auto& [queries, keys] = piece;
    const auto query_rows = by_query(call_.query, head, channels_);
    const auto incoming_rows = by_query(incoming, head, value_channels_);
    pack(query_rows, queries, packed_queries_);
    pack(incoming_rows, queries, packed_incoming_);
    transpose(query_rows, queries, score_factor_, queries_);
    transpose(incoming_rows, queries, 1, incoming_);
    clear_transposed(0, queries.count, channels_, of_queries_);
    std::fill_n(log_sums_, in_lanes(queries.count), 0.0f);
    std::fill_n(means_, in_lanes(queries.count), 0.0f);
    std::copy_n(log_sums + head * call_.queries + queries.first, queries.count, log_sums_);
    const auto out_rows = by_query(out, head, value_channels_);
    for (int64_t i = 0; i < queries.count; ++i) {
      const float* row = incoming_rows[queries.first + i];
      means_[i] = std::inner_product(row, row + value_channels_, out_rows[queries.first + i], 0.0f);
    }

    const float scale = static_cast<float>(call_.scale);
    for (int64_t j = 0; j < keys.count; j += kBlockKeys) {
      const Span block = keys.part(j, kBlockKeys);
      add_block(queries, block, head);
      add_rows(of_keys_, block, scale, by_key(found.key, head, channels_));
      add_rows(of_values_, block, 1, by_key(found.value, head, value_channels_));
    }
    const auto rows = by_query(found.query, head, channels_);
    for (int64_t i = 0; i < queries.count; ++i) write_column(of_queries_, i, channels_, scale, rows[queries.first + i]);
  }

 private:
  void add_block(Span queries, Span block, int64_t head) {
    pack(by_key(call_.key, head, channels_), block, keys_);
    pack(by_key(call_.value, head, value_channels_), block, values_);
    for (int64_t i = 0; i < queries.count; i += kTileQueries) {
      const Span part = queries.part(i, kTileQueries);
      const ScoreTile weights{scores_, block.count, in_lanes(part.count)};
      const ScoreTile of_scores{of_scores_, block.count, in_lanes(part.count)};
      score(keys_, queries_ + i * channels_, channels_, weights);
      score(values_, incoming_ + i * value_channels_, value_channels_, of_scores);
      drop(of_scores, head, part.first, block.first);
      tiles_.weigh_backward(weights, of_scores_, log_sums_ + i, means_ + i);
      drop(weights, head, part.first, block.first);
      add_by_query(keys_, of_scores, channels_, of_queries_ + i * channels_);
      add_by_key(of_scores, packed_queries_, {i, part.count}, channels_, of_keys_);
      add_by_key(weights, packed_incoming_, {i, part.count}, value_channels_, of_values_);
    }
  }

  // packed sums += weights @ a part of the packed rows. The first part starts them.
  void add_by_key(ScoreTile weights, const float* rows, Span part, int64_t channels, float* sums) const {
    const int64_t width = padded(channels);
    const Strided left{weights.data, kTileQueries, 1}, right{rows + part.first * width, width, 1};
    tiles_.multiply({left, right, weights.keys, part.count, in_lanes(channels), sums, width, part.first > 0});
  }

  static void add_rows(const float* packed, Span span, float factor, const Head<float>& to) {
    for (int64_t i = 0; i < span.count; ++i, packed += padded(to.channels)) {
      float* row = to[span.first + i];
      for (int64_t c = 0; c < to.channels; ++c) row[c] += packed[c] * factor;
    }
  }

  float* incoming_ = take(kPieceQueries * value_channels_);  // Transposed.
  float* of_queries_ = take(kPieceQueries * channels_);      // Transposed.
  float* packed_queries_ = take(kPieceQueries * padded(channels_));
  float* packed_incoming_ = take(kPieceQueries * padded(value_channels_));
  float* log_sums_ = take(kPieceQueries);
  float* means_ = take(kPieceQueries);  // Of the gradients of a query's weights, by those weights.
  float* of_scores_ = take(kBlockKeys * kTileQueries);
  float* of_keys_ = take(kBlockKeys * padded(channels_));
  float* of_values_ = take(kBlockKeys * padded(value_channels_));
};

// Calls Worker::run(piece, next, head, arguments...) for each piece and head. How they are shared out changes no sum.
template <class Worker, class... Arguments>
void run_pieces(const Attention& call, bool own_keys, int threads, const Arguments&... arguments) {
  const std::vector<Piece> pieces = pieces_of(call);
  const std::vector<int64_t> bounds = task_bounds(pieces, own_keys);
  const int64_t tasks = bounds.size() - 1, size = Pass::scratch_size(call);
  // A row's heads lie together, so they are parted only where the threads would otherwise be short of tasks.
  const int64_t parts = tasks < 16 * threads ? call.heads : 1;
  const Scratch<float> scratch(threads * size);
  parallel_for(tasks * parts, threads, [&](int64_t task, int thread) {
    Worker worker(call, scratch.data() + thread * size);
    for (int64_t i = bounds[task / parts]; i < bounds[task / parts + 1]; ++i) {
      const Piece next = i + 1 < bounds[task / parts + 1] ? pieces[i + 1] : Piece{};
      for (int64_t head = task % parts; head < call.heads; head += parts) {
        worker.run(pieces[i], next, head, arguments...);
      }
    }
  });
}

}  // namespace

void attend(const Attention& call, HeadRows<float> out, float* log_sums, int threads) {
  run_pieces<Forward>(call, false, threads, out, log_sums);
}

void attend_backward(const Attention& call, HeadRows<const float> out, const float* log_sums,
                     HeadRows<const float> incoming, const AttentionGradients& found, int threads) {
  run_pieces<Backward>(call, true, threads, out, log_sums, incoming, found);
}

}  // namespace hypervox
