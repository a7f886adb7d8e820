// The thread team and memory pool, borrowed from hypervox.coords so that a process has one of each.
#pragma once

#include <cstddef>
#include <cstdint>
#include <stdexcept>

namespace hypervox {

// The layout of the capsule "hypervox.runtime.v1".
struct Runtime {
  void (*run)(int64_t count, int threads, void (*task)(void* context, int64_t task, int worker), void* context);
  void* (*take)(size_t bytes);
  void (*give_back)(void* memory);
};

inline const Runtime* runtime = nullptr;

inline void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

inline int64_t divide_up(int64_t value, int64_t unit) { return (value + unit - 1) / unit; }
inline int64_t round_up(int64_t value, int64_t unit) { return divide_up(value, unit) * unit; }

// Calls body(task, worker) for each task below `count`, with `worker` below `threads`. Rethrows a failure.
template <class Body>
void parallel_for(int64_t count, int threads, Body body) {
  runtime->run(count, threads, [](void* f, int64_t task, int worker) { (*static_cast<Body*>(f))(task, worker); }, &body);
}

template <class T>
struct Matrix {
  T* data;
  int64_t rows, columns;
  T* operator[](int64_t row) const { return data + row * columns; }
};

// Uninitialised memory, aligned to 64 bytes.
template <class T>
class Scratch {
 public:
  explicit Scratch(size_t count) : data_(static_cast<T*>(runtime->take(count * sizeof(T)))) {}
  Scratch(const Scratch&) = delete;
  ~Scratch() { runtime->give_back(data_); }
  T* data() const { return data_; }

 private:
  T* data_;
};

}  // namespace hypervox
