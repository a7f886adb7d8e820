#include "arrays.h"

namespace hypervox {

void bind_batch_norm(py::module_& module);
void bind_convolution(py::module_& module);
void bind_gather(py::module_& module);

PYBIND11_MODULE(_native, module) {
  const py::object capsule = py::module_::import("hypervox.coords").attr("native_runtime")();
  runtime = static_cast<const Runtime*>(PyCapsule_GetPointer(capsule.ptr(), "hypervox.runtime.v1"));
  if (!runtime) throw py::error_already_set();
  bind_batch_norm(module);
  bind_convolution(module);
  bind_gather(module);
}

}  // namespace hypervox
