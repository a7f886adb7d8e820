// NumPy arrays in and out.
#pragma once

#include <pybind11/numpy.h>

#include <limits>
#include <stdexcept>
#include <vector>

#include "runtime.h"

namespace hypervox {

namespace py = pybind11;

template <class T>
using Array = py::array_t<T, py::array::c_style>;

inline void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

// An uninitialised array from the pool. Needs the GIL.
template <class T>
Array<T> make_array(const std::vector<py::ssize_t>& shape) {
  size_t bytes = sizeof(T);
  for (const py::ssize_t extent : shape) {
    if (extent < 0 || (extent && bytes > ~size_t{0} / extent)) throw std::bad_alloc();
    bytes *= extent;
  }
  void* memory = allocate(bytes);
  return Array<T>(shape, static_cast<T*>(memory), py::capsule(memory, release));
}

template <class T>
struct Rows {
  const T* data;
  int64_t count;
  int64_t columns;

  explicit Rows(const Array<T>& array) : data(array.data()) {
    require(array.ndim() == 2 && array.shape(1) >= 1, "expected an array of shape (rows, columns)");
    require(array.shape(0) < std::numeric_limits<int32_t>::max(), "at most 2**31 - 2 rows are supported");
    count = array.shape(0);
    columns = array.shape(1);
  }
  const T* operator[](int64_t row) const { return data + row * columns; }
};

using Cells = Rows<int32_t>;

// Offsets and steps are bounded so that their sums with coordinates cannot overflow.
constexpr int64_t kMaxReach = int64_t{1} << 40;

inline Rows<int64_t> checked_offsets(const Array<int64_t>& array, const Cells& cells) {
  const Rows<int64_t> offsets(array);
  require(offsets.columns == cells.columns, "offsets and cells differ in their number of columns");
  for (int64_t i = 0; i < offsets.count * offsets.columns; ++i) {
    require(-kMaxReach <= offsets.data[i] && offsets.data[i] <= kMaxReach, "an offset is beyond 2**40");
  }
  return offsets;
}

}  // namespace hypervox
