// The memory pool. Touching fresh pages costs several times as much as filling them, so large blocks
// are cut from regions of huge pages, tightest gap first, which keeps reusing the same pages
// whatever sizes come and go. Other systems, and sanitized builds, use the heap.
#include <algorithm>
#include <chrono>
#include <iterator>
#include <list>
#include <map>
#include <mutex>
#include <new>
#include <thread>

#include "runtime.h"

#if defined(__linux__) && !defined(__SANITIZE_ADDRESS__)
#define HYPERVOX_POOL
#include <pthread.h>
#include <sys/mman.h>
#endif

namespace hypervox {
namespace {

constexpr size_t kHeader = 64;  // Holds the block's size, and keeps the data aligned.

#ifdef HYPERVOX_POOL
constexpr size_t kSmallestPooled = size_t{128} << 10;
constexpr size_t kHugePage = size_t{2} << 20;
constexpr size_t kSmallestRegion = size_t{512} << 20;  // Address space: only touched pages take memory.
constexpr size_t kKeptIdle = size_t{256} << 20;
constexpr std::chrono::seconds kIdlePeriod{60};

uintptr_t round_down(uintptr_t value, size_t unit) { return value / unit * unit; }
uintptr_t round_up(uintptr_t value, size_t unit) { return round_down(value + unit - 1, unit); }

class Region {
 public:
  explicit Region(size_t bytes) : size_(round_up(bytes, kHugePage)) {
    mapping_ = mmap(nullptr, size_ + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping_ == MAP_FAILED) throw std::bad_alloc();
    madvise(mapping_, size_ + kHugePage, MADV_HUGEPAGE);
    start_ = round_up(reinterpret_cast<uintptr_t>(mapping_), kHugePage);
    gaps_[start_] = start_ + size_;
  }
  Region(const Region&) = delete;
  ~Region() { munmap(mapping_, size_ + kHugePage); }

  bool holds(uintptr_t block) const { return start_ <= block && block < start_ + size_; }
  bool is_unused() const { return gaps_.size() == 1 && gaps_.begin()->second - gaps_.begin()->first == size_; }

  // The block's address, or 0 where no gap is wide enough.
  uintptr_t take(size_t bytes) {
    // The difference wraps round for a gap that is too narrow, which puts it last.
    const auto slack = [&](const auto& gap) { return gap.second - gap.first - bytes; };
    const auto gap = std::min_element(gaps_.begin(), gaps_.end(), [&](auto& a, auto& b) { return slack(a) < slack(b); });
    if (gap == gaps_.end() || gap->second - gap->first < bytes) return 0;
    const auto [block, end] = *gap;
    if (block + bytes < end) gaps_[block + bytes] = end;
    gaps_.erase(gap);
    return block;
  }

  void give_back(uintptr_t block, size_t bytes) {
    uintptr_t start = block, end = block + bytes;
    auto next = gaps_.lower_bound(block);
    if (next != gaps_.end() && next->first == end) end = next->second, next = gaps_.erase(next);
    if (next != gaps_.begin() && std::prev(next)->second == start) start = std::prev(next)->first;
    gaps_[start] = end;
  }

  void drop_idle_pages() const {
    for (const auto& [start, end] : gaps_) {
      const uintptr_t first = round_up(start, kHugePage), last = round_down(end, kHugePage);
      if (first < last) madvise(reinterpret_cast<void*>(first), last - first, MADV_DONTNEED);
    }
  }

 private:
  size_t size_;
  void* mapping_;
  uintptr_t start_;
  std::map<uintptr_t, uintptr_t> gaps_;  // From start to end; no two touch.
};

struct Pool {
  std::mutex lock;
  std::list<Region> regions;  // Oldest first.
  size_t used_bytes = 0;
  size_t peak_bytes = 0, recent_peak_bytes = 0;  // Since pages were last dropped, and in this period.
  bool watched = false;

  void* take(size_t bytes) {
    const std::lock_guard<std::mutex> guard(lock);
    uintptr_t block = 0;
    for (auto region = regions.begin(); !block && region != regions.end(); ++region) block = region->take(bytes);
    if (!block) {
      regions.remove_if([](const Region& region) { return region.is_unused(); });
      block = regions.emplace_back(std::max({bytes, kSmallestRegion, used_bytes / 2})).take(bytes);
    }
    used_bytes += bytes;
    peak_bytes = std::max(peak_bytes, used_bytes);
    recent_peak_bytes = std::max(recent_peak_bytes, used_bytes);
    return reinterpret_cast<void*>(block);
  }

  void give_back(void* memory, size_t bytes) {
    const std::lock_guard<std::mutex> guard(lock);
    const uintptr_t block = reinterpret_cast<uintptr_t>(memory);
    used_bytes -= bytes;
    for (Region& region : regions) {
      if (region.holds(block)) region.give_back(block, bytes);
    }
    if (watched || peak_bytes - used_bytes <= kKeptIdle) return;
    recent_peak_bytes = used_bytes;
    try {
      std::thread([this] { watch(); }).detach();
      watched = true;
    } catch (const std::exception&) {
      // This runs in destructors. The next release tries again.
    }
  }

  // Returns the idle pages to the system once a whole period has not needed them. Offering them sooner, with
  // MADV_FREE, lets a system that reclaims eagerly take them between two steps of training.
  void watch() {
    for (;;) {
      std::this_thread::sleep_for(kIdlePeriod);
      const std::lock_guard<std::mutex> guard(lock);
      if (peak_bytes - recent_peak_bytes > kKeptIdle) {
        for (const Region& region : regions) region.drop_idle_pages();
        peak_bytes = used_bytes;
      }
      recent_peak_bytes = used_bytes;
      watched = peak_bytes - used_bytes > kKeptIdle;
      if (!watched) return;
    }
  }
};

Pool& pool = *new Pool;  // Never destroyed: arrays may outlive static destructors.

const int fork_handlers =
    pthread_atfork([] { pool.lock.lock(); }, [] { pool.lock.unlock(); }, [] {
      pool.watched = false;  // The child has no such thread.
      pool.lock.unlock();
    });
#endif

void* with_header(void* block, size_t bytes) {
  *static_cast<size_t*>(block) = bytes;
  return static_cast<char*>(block) + kHeader;
}

}  // namespace

void* allocate(size_t bytes) {
  if (bytes > ~size_t{0} / 2) throw std::bad_alloc();
  bytes += kHeader;
#ifdef HYPERVOX_POOL
  if (bytes >= kSmallestPooled) {
    bytes = round_up(bytes, kHeader);
    return with_header(pool.take(bytes), bytes);
  }
#endif
  return with_header(::operator new(bytes, std::align_val_t{kHeader}), bytes);
}

void release(void* memory) {
  if (!memory) return;
  void* block = static_cast<char*>(memory) - kHeader;
#ifdef HYPERVOX_POOL
  if (const size_t bytes = *static_cast<size_t*>(block); bytes >= kSmallestPooled) return pool.give_back(block, bytes);
#endif
  ::operator delete(block, std::align_val_t{kHeader});
}

}  // namespace hypervox
