// A pool of large blocks. Touching fresh small pages costs several times as much as filling them, so
// blocks sit on huge pages and are reused.
#include <algorithm>
#include <deque>
#include <mutex>
#include <new>

#include "runtime.h"

#ifdef __linux__
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>
#endif

namespace hypervox {
namespace {

constexpr size_t kHeader = 64;  // Holds the block's capacity, and keeps the data aligned.
constexpr size_t kIdleFloor = size_t{256} << 20;
constexpr size_t kMaxIdleBlocks = 256;
#ifdef __SANITIZE_ADDRESS__
constexpr size_t kSmallestPooled = ~size_t{0};  // Reuse and slack would hide overruns.
#else
constexpr size_t kSmallestPooled = size_t{128} << 10;
#endif

size_t& capacity_of(void* block) { return *static_cast<size_t*>(block); }

void* heap_block(size_t bytes) {
  void* block = ::operator new(bytes, std::align_val_t{kHeader});
  capacity_of(block) = bytes;
  return block;
}

void free_heap_block(void* block) { ::operator delete(block, std::align_val_t{kHeader}); }

#ifdef __linux__
size_t round_up(size_t value, size_t unit) { return (value + unit - 1) / unit * unit; }

void* map_block(size_t bytes) {
  constexpr size_t kHugePage = size_t{2} << 20;
  const size_t whole = round_up(bytes, kHugePage);
  const size_t capacity = whole - bytes <= bytes / 16 ? whole : round_up(bytes, sysconf(_SC_PAGESIZE));
  void* mapped = mmap(nullptr, capacity + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) throw std::bad_alloc();
  const size_t lead = round_up(reinterpret_cast<size_t>(mapped), kHugePage) - reinterpret_cast<size_t>(mapped);
  char* block = static_cast<char*>(mapped) + lead;
  if (lead) munmap(mapped, lead);
  munmap(block + capacity, kHugePage - lead);
  madvise(block, capacity, MADV_HUGEPAGE);
  capacity_of(block) = capacity;
  return block;
}

void unmap_block(void* block) { munmap(block, capacity_of(block)); }
#else
void* map_block(size_t bytes) { return heap_block(bytes); }
void unmap_block(void* block) { free_heap_block(block); }
#endif

// Idle blocks never lift the footprint above the most that was in use at once (or kIdleFloor), and
// never total more than what is in use now (or kIdleFloor).
struct Pool {
  std::mutex lock;
  std::deque<void*> idle;  // Oldest first.
  size_t idle_bytes = 0, used_bytes = 0, peak_bytes = kIdleFloor;

  void shrink_to(size_t bytes) {
    for (; idle_bytes > bytes || idle.size() > kMaxIdleBlocks; idle.pop_front()) {
      idle_bytes -= capacity_of(idle.front());
      unmap_block(idle.front());
    }
  }

  void* take(size_t bytes) {
    const std::lock_guard<std::mutex> guard(lock);
    // The newest fit is the likeliest to be in cache.
    const auto fit = std::find_if(idle.rbegin(), idle.rend(), [&](void* block) {
      return capacity_of(block) >= bytes && capacity_of(block) - bytes <= bytes / 8;
    });
    void* block;
    if (fit != idle.rend()) {
      block = *fit;
      idle.erase(std::next(fit).base());
      idle_bytes -= capacity_of(block);
    } else {
      shrink_to(peak_bytes - std::min(peak_bytes, used_bytes + bytes));
      block = map_block(bytes);
    }
    used_bytes += capacity_of(block);
    peak_bytes = std::max(peak_bytes, used_bytes);
    return block;
  }

  void give_back(void* block) {
    const std::lock_guard<std::mutex> guard(lock);
    used_bytes -= capacity_of(block);
    idle_bytes += capacity_of(block);
    idle.push_back(block);
    shrink_to(std::max(kIdleFloor, used_bytes));
  }
};

Pool& pool = *new Pool;  // Never destroyed: arrays may outlive static destructors.

#ifdef __linux__
const int fork_handlers =
    pthread_atfork([] { pool.lock.lock(); }, [] { pool.lock.unlock(); }, [] { pool.lock.unlock(); });
#endif

}  // namespace

void* allocate(size_t bytes) {
  if (bytes > ~size_t{0} / 2) throw std::bad_alloc();
  bytes += kHeader;
  return static_cast<char*>(bytes < kSmallestPooled ? heap_block(bytes) : pool.take(bytes)) + kHeader;
}

void release(void* memory) {
  if (!memory) return;
  void* block = static_cast<char*>(memory) - kHeader;
  capacity_of(block) < kSmallestPooled ? free_heap_block(block) : pool.give_back(block);
}

}  // namespace hypervox
