#include "arrays.h"

namespace hypervox {

void bind_attention(py::module_& module);
void bind_batch_norm(py::module_& module);
void bind_convolution(py::module_& module);
void bind_gather(py::module_& module);
void bind_int8(py::module_& module);

namespace {

// An array on the storage of a tensor, which `owner` keeps alive. The offset and the strides count elements.
py::array borrow(py::object owner, uintptr_t address, int64_t capacity, py::dtype type, int64_t offset,
                 std::vector<py::ssize_t> shape, std::vector<py::ssize_t> strides) {
  int64_t last = offset;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!shape[axis]) return py::array(type, shape);
    last += (shape[axis] - 1) * strides.at(axis);
    strides[axis] *= type.itemsize();
  }
  require(address && (last + 1) * type.itemsize() <= capacity, "a tensor's storage has been freed or shrunk");
  return py::array(type, shape, strides, reinterpret_cast<char*>(address) + offset * type.itemsize(), owner);
}

}  // namespace

PYBIND11_MODULE(_native, module) {
  const py::object capsule = py::module_::import("hypervox.coords").attr("native_runtime")();
  runtime = static_cast<const Runtime*>(PyCapsule_GetPointer(capsule.ptr(), "hypervox.runtime.v1"));
  if (!runtime) throw py::error_already_set();
  module.def("borrow", borrow);
  bind_attention(module);
  bind_batch_norm(module);
  bind_convolution(module);
  bind_gather(module);
  bind_int8(module);
}

}  // namespace hypervox
