#include "../map_arrays.h"
#include "convolution.h"

namespace hypervox {
namespace {

using Floats = Array<float>;

// With `encoding`, the inverse scales over the zero points, the result is bytes.
int8::Epilogue epilogue_in(py::array& out, const Floats& scale, const Floats& offset,
                           const std::optional<Floats>& encoding) {
  require(out.ndim() == 2 && (encoding ? Array<uint8_t>::check_(out) : Floats::check_(out)),
          "the result must be a matrix: of bytes with an encoding, and of floats without");
  const int64_t columns = out.shape(1);
  const float* inverse_scale = sized(encoding, 2 * columns);
  const float* zero_point = encoding ? inverse_scale + columns : nullptr;
  return {sized(scale, columns),
          sized(offset, columns),
          nullptr,
          nullptr,
          false,
          inverse_scale,
          zero_point,
          out.mutable_data(),
          columns};
}

void convolve_bytes(Array<uint8_t> feature_array, Array<int32_t> weights, Floats scale, Floats offset,
                    std::optional<Array<uint8_t>> residual, std::optional<Floats> decoding, bool relu,
                    std::optional<Floats> encoding, std::vector<py::array> parts, bool mirrored, int64_t block_rows,
                    py::array out, int threads) {
  check_threads(threads);
  const auto features = input_matrix(feature_array);
  int8::Epilogue epilogue = epilogue_in(out, scale, offset, encoding);
  require(residual.has_value() == decoding.has_value(), "a residual and its decoding come together");
  std::vector<float> offsets(epilogue.offset, epilogue.offset + epilogue.out_columns);
  epilogue.offset = offsets.data();
  epilogue.residual = sized(residual, out.size());
  epilogue.residual_scale = sized(decoding, 2 * epilogue.out_columns);
  for (int64_t j = 0; residual && j < epilogue.out_columns; ++j)
    offsets[j] += epilogue.residual_scale[epilogue.out_columns + j];
  epilogue.relu = relu;
  require(features.columns && epilogue.out_columns && weights.ndim() == 4 &&
              weights.shape(1) == divide_up(epilogue.out_columns, int8::kPanelColumns) &&
              weights.shape(2) == int8::kStartLines + divide_up(features.columns, 4) &&
              weights.shape(3) == int8::kPanelColumns,
          "the packed weights do not match the channels");
  const MapArrays arrays(parts, out.shape(0), weights.shape(0), block_rows);
  py::gil_scoped_release unlocked;
  check_map(arrays.map, features.rows, threads);
  int8::convolve(features, weights.data(), mirrored, arrays.map, epilogue, threads);
}

template <class T>
void recode_array(Array<T> array, Floats scale, Floats offset, std::optional<Floats> encoding,
                 py::array out, int threads) {
  check_threads(threads);
  const auto values = input_matrix(array);
  const int8::Epilogue epilogue = epilogue_in(out, scale, offset, encoding);
  require(values.rows == out.shape(0) && values.columns == epilogue.out_columns, "the arrays' shapes do not match");
  py::gil_scoped_release unlocked;
  int8::recode(values, epilogue, threads);
}

}  // namespace

void bind_int8(py::module_& module) {
  module.def("int8_convolve", convolve_bytes);
  module.def("recode", recode_array<float>);
  module.def("recode", recode_array<uint8_t>);
  module.def("int8_instruction_set", [] { return int8::instruction_set().name; });
}

}  // namespace hypervox
