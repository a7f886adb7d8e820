// The memory pool. Touching fresh pages costs several times as much as filling them, so large blocks
// are cut from regions of huge pages, tightest gap first, which keeps reusing the same pages
// whatever sizes come and go. Other systems use the heap.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <iterator>
#include <list>
#include <map>
#include <mutex>
#include <new>
#include <thread>

#include "runtime.h"

#ifdef __linux__
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#ifndef MADV_WIPEONFORK  // Linux 4.14 has them, but older headers do not.
#define MADV_WIPEONFORK 18
#define MADV_KEEPONFORK 19
#endif
#endif

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes) ((void)(start), (void)(bytes))
#define ASAN_UNPOISON_MEMORY_REGION(start, bytes) ((void)(start), (void)(bytes))
#endif

namespace hypervox {
namespace {

class Region;

// Stands before the data, and keeps it aligned.
struct alignas(64) Header {
  size_t bytes;    // With the header.
  Region* region;  // Null for a block from the heap.
};

class OutOfMemory : public std::bad_alloc {
 public:
  explicit OutOfMemory(size_t bytes) { std::snprintf(message_, sizeof message_, "cannot allocate %zu bytes", bytes); }
  const char* what() const noexcept override { return message_; }

 private:
  char message_[64];
};

Header* from_heap(size_t bytes) {
  void* block = ::operator new(bytes, std::align_val_t{alignof(Header)}, std::nothrow);
  return block ? new (block) Header{bytes, nullptr} : nullptr;
}

#ifdef __linux__
constexpr size_t kSmallestPooled = size_t{128} << 10;
constexpr size_t kHugePage = size_t{2} << 20;
constexpr size_t kSmallestRegion = size_t{512} << 20;  // Address space: only touched pages take memory.
constexpr size_t kKeptIdle = size_t{256} << 20;
constexpr std::chrono::seconds kIdlePeriod{60};

uintptr_t round_down(uintptr_t value, size_t unit) { return value / unit * unit; }
uintptr_t round_up(uintptr_t value, size_t unit) { return round_down(value + unit - 1, unit); }
void* pointer(uintptr_t address) { return reinterpret_cast<void*>(address); }

// How much the pool may keep mapped and unused. Under `ulimit -v` or `-d`, other allocators fail for want of what it
// keeps and cannot ask for it, so it keeps a small share.
size_t idle_allowance() {
  rlimit space{RLIM_INFINITY, RLIM_INFINITY}, data = space;
  getrlimit(RLIMIT_AS, &space);
  getrlimit(RLIMIT_DATA, &data);
  return static_cast<size_t>(std::min(space.rlim_cur, data.rlim_cur)) / 16;
}

// One mapping of whole huge pages, less those that have been returned. Its gaps are poisoned for the sanitizer.
class Region {
 public:
  Region() = default;
  Region(const Region&) = delete;

  size_t mapped_bytes() const { return mapped_; }
  bool is_unused() const { return !used_; }

  bool map(size_t bytes) {
    bytes = round_up(bytes, kHugePage);
    Gaps::node_type gap = Gaps{{0, 0}}.extract(0);  // What may throw comes before the mapping.
    void* mapping = mmap(nullptr, bytes + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED) return false;
    const uintptr_t unaligned = reinterpret_cast<uintptr_t>(mapping), start = round_up(unaligned, kHugePage);
    if (unaligned < start) munmap(mapping, start - unaligned);
    munmap(pointer(start + bytes), unaligned + kHugePage - start);
    madvise(pointer(start), bytes, MADV_HUGEPAGE);
    ASAN_POISON_MEMORY_REGION(pointer(start), bytes);
    gap.key() = start, gap.mapped() = start + bytes;
    gaps_.insert(std::move(gap));
    mapped_ = bytes;
    return true;
  }

  // Null where no gap is wide enough.
  Header* take(size_t bytes) {
    // The difference wraps round for a gap that is too narrow, which puts it last.
    const auto slack = [&](const auto& gap) { return gap.second - gap.first - bytes; };
    const auto gap = std::min_element(gaps_.begin(), gaps_.end(), [&](auto& a, auto& b) { return slack(a) < slack(b); });
    if (gap == gaps_.end() || gap->second - gap->first < bytes) return nullptr;
    const auto [block, end] = *gap;
    if (block + bytes < end) gaps_[block + bytes] = end;
    gaps_.erase(gap);
    used_ += bytes;
    ASAN_UNPOISON_MEMORY_REGION(pointer(block), bytes);
    return new (pointer(block)) Header{bytes, this};
  }

  void give_back(uintptr_t block, size_t bytes) {
    ASAN_POISON_MEMORY_REGION(pointer(block), bytes);
    uintptr_t start = block, end = block + bytes;
    const auto next = gaps_.lower_bound(block);
    const bool joins_next = next != gaps_.end() && next->first == end;
    if (next != gaps_.begin() && std::prev(next)->second == start) start = std::prev(next)->first;
    gaps_[start] = joins_next ? next->second : end;
    if (joins_next) gaps_.erase(next);
    used_ -= bytes;
  }

  void unmap_idle_pages() {
    for (auto next = gaps_.begin(); next != gaps_.end();) {
      const auto gap = next++;
      const auto [first, last] = whole_pages(*gap);
      if (first >= last) continue;
      if (last < gap->second) gaps_[last] = gap->second;
      if (gap->first < first) {
        gap->second = first;
      } else {
        gaps_.erase(gap);
      }
      ASAN_UNPOISON_MEMORY_REGION(pointer(first), last - first);
      munmap(pointer(first), last - first);
      mapped_ -= last - first;
    }
  }

  // Whether the system took the advice for every idle page.
  bool advise_idle_pages(int advice) const {
    bool taken = true;
    for (const auto& gap : gaps_) {
      const auto [first, last] = whole_pages(gap);
      if (first < last && madvise(pointer(first), last - first, advice)) taken = false;
    }
    return taken;
  }

 private:
  using Gaps = std::map<uintptr_t, uintptr_t>;  // From start to end; no two touch.

  static std::pair<uintptr_t, uintptr_t> whole_pages(const Gaps::value_type& gap) {
    return {round_up(gap.first, kHugePage), round_down(gap.second, kHugePage)};
  }

  Gaps gaps_;
  size_t mapped_ = 0, used_ = 0;
};

class Pool {
 public:
  Header* take(size_t bytes) {
    const std::lock_guard<std::mutex> guard(lock_);
    Header* block = nullptr;
    for (auto region = regions_.begin(); !block && region != regions_.end(); ++region) block = region->take(bytes);
    if (!block && !(block = take_from_new_region(bytes))) return nullptr;
    used_bytes_ += bytes;
    peak_bytes_ = std::max(peak_bytes_, used_bytes_);
    recent_peak_bytes_ = std::max(recent_peak_bytes_, used_bytes_);
    return block;
  }

  void give_back(Header* block) noexcept {
    const auto [bytes, region] = *block;
    const size_t allowance = idle_allowance();
    const std::lock_guard<std::mutex> guard(lock_);
    try {
      region->give_back(reinterpret_cast<uintptr_t>(block), bytes);
      used_bytes_ -= bytes;
      if (idle_bytes() > allowance) unmap_idle_pages();
      if (watched_ || peak_bytes_ - used_bytes_ <= kKeptIdle) return;
      recent_peak_bytes_ = used_bytes_;
      std::thread([this] { watch(); }).detach();
      watched_ = true;
    } catch (const std::exception&) {
      // This runs in destructors. With no room to note the gap it is lost; a thread is tried again at the next release.
    }
  }

  void empty() {
    const std::lock_guard<std::mutex> guard(lock_);
    unmap_idle_pages();
  }

  // A child would keep every idle page that its parent then wrote to, and each such write would copy a page.
  void before_fork() {
    lock_.lock();
    for (const Region& region : regions_) {
      if (!region.advise_idle_pages(MADV_WIPEONFORK)) region.advise_idle_pages(MADV_DONTNEED);
    }
  }

  void after_fork(bool in_child) {
    for (const Region& region : regions_) region.advise_idle_pages(MADV_KEEPONFORK);
    if (in_child) watched_ = false, peak_bytes_ = used_bytes_;  // It has neither the thread nor the idle pages.
    lock_.unlock();
  }

 private:
  Header* take_from_new_region(size_t bytes) {
    for (Region& region : regions_) {
      if (region.is_unused()) region.unmap_idle_pages();
    }
    forget_unmapped_regions();
    const size_t ample = std::min(std::max(kSmallestRegion, used_bytes_ / 2), idle_allowance() / 2);
    Region& region = regions_.emplace_back();
    return region.map(std::max(bytes, ample)) || region.map(bytes) ? region.take(bytes) : nullptr;
  }

  size_t idle_bytes() const {
    size_t mapped = 0;
    for (const Region& region : regions_) mapped += region.mapped_bytes();
    return mapped - used_bytes_;
  }

  void forget_unmapped_regions() {
    regions_.remove_if([](const Region& region) { return !region.mapped_bytes(); });
  }

  void unmap_idle_pages() noexcept {
    try {
      for (Region& region : regions_) region.unmap_idle_pages();
    } catch (const std::bad_alloc&) {
      // There was no room to split a gap, which stays whole.
    }
    forget_unmapped_regions();
    peak_bytes_ = recent_peak_bytes_ = used_bytes_;
  }

  // Returns the idle pages to the system once a whole period has not needed them. Offering them sooner, with
  // MADV_FREE, lets a system that reclaims eagerly take them between two steps of training.
  void watch() {
    for (;;) {
      std::this_thread::sleep_for(kIdlePeriod);
      const std::lock_guard<std::mutex> guard(lock_);
      if (peak_bytes_ - recent_peak_bytes_ > kKeptIdle) unmap_idle_pages();
      recent_peak_bytes_ = used_bytes_;
      watched_ = peak_bytes_ - used_bytes_ > kKeptIdle;
      if (!watched_) return;
    }
  }

  std::mutex lock_;
  std::list<Region> regions_;  // Oldest first.
  size_t used_bytes_ = 0;
  size_t peak_bytes_ = 0, recent_peak_bytes_ = 0;  // Since pages were last returned, and in this period.
  bool watched_ = false;
};

Pool& pool = *new Pool;  // Never destroyed: arrays may outlive static destructors.

const int fork_handlers =
    pthread_atfork([] { pool.before_fork(); }, [] { pool.after_fork(false); }, [] { pool.after_fork(true); });
#endif

Header* take(size_t bytes) {
#ifdef __linux__
  if (bytes >= kSmallestPooled) return pool.take(round_up(bytes, sizeof(Header)));
#endif
  return from_heap(bytes);
}

}  // namespace

void empty_cache() {
#ifdef __linux__
  pool.empty();
#endif
}

void* allocate(size_t bytes) {
  if (bytes > ~size_t{0} / 2) throw OutOfMemory(bytes);
  Header* block = take(sizeof(Header) + bytes);
  if (!block) {
    empty_cache();
    block = take(sizeof(Header) + bytes);
  }
  if (!block) throw OutOfMemory(bytes);
  char* data = reinterpret_cast<char*>(block + 1);
  ASAN_POISON_MEMORY_REGION(data + bytes, block->bytes - sizeof(Header) - bytes);
  ASAN_POISON_MEMORY_REGION(block, sizeof(Header));
  return data;
}

void release(void* memory) {
  if (!memory) return;
  Header* block = static_cast<Header*>(memory) - 1;
  ASAN_UNPOISON_MEMORY_REGION(block, sizeof(Header));
#ifdef __linux__
  if (block->region) return pool.give_back(block);
#endif
  ::operator delete(block, std::align_val_t{alignof(Header)});
}

}  // namespace hypervox
