// NumPy arrays as checked views.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/stl.h>

#include <optional>

#include "runtime.h"

namespace hypervox {

namespace py = pybind11;

template <class T>
using Array = py::array_t<T, py::array::c_style>;

template <class T>
Matrix<const T> input_matrix(const Array<T>& array) {
  require(array.ndim() == 2, "expected an array of shape (rows, channels)");
  return {array.data(), array.shape(0), array.shape(1)};
}

template <class T>
Matrix<T> output_matrix(Array<T>& array) {
  require(array.ndim() == 2, "expected an array of shape (rows, channels)");
  return {array.mutable_data(), array.shape(0), array.shape(1)};
}

template <class T>
const T* sized(const Array<T>& array, int64_t size) {
  require(array.size() == size, "the arrays' shapes do not match");
  return array.data();
}

template <class T>
const T* sized(const std::optional<Array<T>>& array, int64_t size) {
  return array ? sized(*array, size) : nullptr;
}

inline void check_threads(int threads) { require(1 <= threads && threads <= 4096, "threads must be from 1 to 4096"); }

}  // namespace hypervox
