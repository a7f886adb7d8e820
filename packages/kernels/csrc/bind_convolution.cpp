#include <limits>
#include <numeric>

#include "arrays.h"
#include "convolution.h"

namespace hypervox {
namespace {

// A map's four arrays, or with none given, the map that joins each row to itself.
class MapArrays {
 public:
  MapArrays(const std::vector<py::array>& parts, int64_t rows, int64_t volume, int64_t block_rows) {
    require(rows < std::numeric_limits<int32_t>::max(), "at most 2**31 - 2 rows are supported");
    require(block_rows >= 1, "block_rows must be positive");
    const int64_t blocks = divide_up(rows, block_rows);
    if (parts.empty()) {
      require(volume == 1, "a kernel of several offsets needs a map");
      order_ = Array<int32_t>(rows), starts_ = Array<int64_t>(blocks + 1);
      std::iota(order_.mutable_data(), order_.mutable_data() + rows, 0);
      for (int64_t b = 0; b <= blocks; ++b) starts_.mutable_data()[b] = std::min(rows, b * block_rows);
      sources_ = ranks_ = order_;
    } else {
      require(parts.size() == 4, "the kernel map was not built by the C++ back end");
      order_ = parts[0], starts_ = parts[1], sources_ = parts[2], ranks_ = parts[3];
      require(order_.size() == rows, "the kernel map is for another number of output rows");
      require(starts_.size() == blocks * volume + 1, "the kernel map is for another number of offsets");
    }
    const int64_t pairs = sources_.size();
    map = {order_.data(), starts_.data(), sources_.data(), sized(ranks_, pairs), rows, volume, pairs, block_rows};
  }

  PairMap map;

 private:
  Array<int32_t> order_, sources_, ranks_;
  Array<int64_t> starts_;
};

template <class T>
void bind(py::module_& module) {
  module.def("convolve", [](Array<T> feature_array, py::array_t<T, 0> weight_array, std::optional<Array<T>> bias,
                            std::optional<Array<T>> residual, bool relu, std::vector<py::array> parts,
                            int64_t block_rows, Array<T> out_array, int threads) {
    check_threads(threads);
    const auto features = input_matrix(feature_array);
    const auto out = output_matrix(out_array);
    require(weight_array.ndim() == 3 && weight_array.shape(1) == features.columns && weight_array.shape(2) == out.columns,
            "the weights do not match the channels");
    const auto stride = [&](int axis) { return weight_array.strides(axis) / static_cast<py::ssize_t>(sizeof(T)); };
    const Weights<T> weights{weight_array.data(), stride(0), stride(1), stride(2)};
    const Epilogue<T> epilogue{sized(bias, out.columns), sized(residual, out_array.size()), relu};
    const MapArrays arrays(parts, out.rows, weight_array.shape(0), block_rows);
    py::gil_scoped_release unlocked;
    check_map(arrays.map, features.rows, threads);
    convolve(features, weights, arrays.map, epilogue, out, threads);
  });

  module.def("weight_gradient", [](Array<T> feature_array, Array<T> gradient_array, std::vector<py::array> parts,
                                   int64_t block_rows, bool mirrored, Array<T> out, int threads) {
    check_threads(threads);
    const auto features = input_matrix(feature_array), gradient = input_matrix(gradient_array);
    require(out.ndim() == 3 && out.shape(1) == features.columns && out.shape(2) == gradient.columns,
            "the weights do not match the channels");
    const MapArrays arrays(parts, gradient.rows, out.shape(0), block_rows);
    T* result = out.mutable_data();
    py::gil_scoped_release unlocked;
    check_map(arrays.map, features.rows, threads);
    weight_gradient(features, gradient, arrays.map, mirrored, result, threads);
  });
}

}  // namespace

void bind_convolution(py::module_& module) {
  bind<float>(module);
  bind<double>(module);
  module.def("instruction_sets", instruction_sets);
  module.def("instruction_set", [] { return instruction_set().name; });
  module.def("select_instruction_set", select_instruction_set);
}

}  // namespace hypervox
