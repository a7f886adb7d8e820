// The thread team: torch's OpenMP team where one is loaded, since a second pool would fight its
// spinning threads, and plain threads otherwise. Finding it at run time keeps OpenMP out of the build.
#include <algorithm>
#include <atomic>
#include <exception>
#include <system_error>
#include <thread>
#include <vector>

#include "runtime.h"

#ifdef __linux__
#include <dlfcn.h>
#include <pthread.h>
#endif

namespace hypervox {
namespace {

using OpenMpParallel = void (*)(void (*body)(void*), void* data, unsigned threads, unsigned flags);

#ifdef __linux__
// GNU OpenMP hangs in a forked child, which has the team's bookkeeping but not its threads.
std::atomic<bool> forked{false};
const int fork_handler = pthread_atfork(nullptr, nullptr, [] { forked = true; });

OpenMpParallel torch_team() {
  static std::atomic<OpenMpParallel> found{nullptr};
  if (forked) return nullptr;
  if (!found) {
    if (void* torch = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD)) {
      found = reinterpret_cast<OpenMpParallel>(dlsym(torch, "GOMP_parallel"));
      dlclose(torch);
    }
  }
  return found;
}
#else
OpenMpParallel torch_team() { return nullptr; }
#endif

struct Job {
  int64_t count;
  Task task;
  void* context;
  std::atomic<int64_t> next_task{0};
  std::atomic<int> next_worker{0};
  std::atomic<bool> failed{false};
  std::exception_ptr failure{};
};

void work(void* data) {
  Job& job = *static_cast<Job*>(data);
  const int worker = job.next_worker++;
  try {
    for (int64_t task; (task = job.next_task++) < job.count;) job.task(job.context, task, worker);
  } catch (...) {
    job.next_task = job.count;
    if (!job.failed.exchange(true)) job.failure = std::current_exception();
  }
}

}  // namespace

void run_tasks(int64_t count, int threads, Task task, void* context) {
  Job job{count, task, context};
  if (threads <= 1 || count <= 1) {
    work(&job);
  } else if (const OpenMpParallel parallel = torch_team()) {
    // Always the whole team: asking for fewer makes GNU OpenMP end the rest and start them again.
    parallel(work, &job, threads, 0);
  } else {
    std::vector<std::thread> helpers;
    helpers.reserve(threads);
    try {
      for (int64_t i = 1; i < std::min<int64_t>(threads, count); ++i) helpers.emplace_back(work, &job);
    } catch (const std::system_error&) {
      // The threads that did start share the work.
    }
    work(&job);
    for (std::thread& helper : helpers) helper.join();
  }
  if (job.failure) std::rethrow_exception(job.failure);
}

}  // namespace hypervox
