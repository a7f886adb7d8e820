#include "arrays.h"
#include "attention.h"

namespace hypervox {
namespace {

using Floats = py::array_t<float, 0>;
using Order = std::optional<Array<int32_t>>;

HeadRows<const float> input_rows(const Floats& array, int64_t rows, int64_t heads, int64_t channels) {
  constexpr py::ssize_t kSize = sizeof(float);
  require(array.ndim() == 3 && array.shape(0) == rows && array.shape(1) == heads && array.shape(2) == channels,
          "the arrays' shapes do not match");
  require(!rows || channels == 1 || array.strides(2) == kSize, "the channels must lie side by side");
  return {array.data(), array.strides(0) / kSize, array.strides(1) / kSize};
}

HeadRows<float> output_rows(Array<float>& array, int64_t rows, int64_t heads, int64_t channels) {
  sized(array, rows * heads * channels);
  return {array.mutable_data(), heads * channels, channels};
}

// The arguments of a call, and the arrays that they point into.
struct Call {
  Floats query, key, value;
  Array<int32_t> starts, ends;
  Order query_order, key_order;
  double scale, dropout;
  uint32_t seed;

  Attention checked() const {
    require(query.ndim() == 3 && value.ndim() == 3, "expected arrays of shape (rows, heads, channels)");
    require(0 <= dropout && dropout < 1, "dropout must be at least 0 and below 1");
    const int64_t queries = query.shape(0), heads = query.shape(1), channels = query.shape(2);
    const int64_t keys = value.shape(0), value_channels = value.shape(2);
    return {input_rows(query, queries, heads, channels),
            input_rows(key, keys, heads, channels),
            input_rows(value, keys, heads, value_channels),
            queries,
            keys,
            heads,
            channels,
            value_channels,
            sized(starts, queries),
            sized(ends, queries),
            sized(query_order, queries),
            sized(key_order, keys),
            scale,
            dropout,
            seed};
  }

  void forward(Array<float> out, Array<float> log_sums, int threads) const {
    check_threads(threads);
    const Attention call = checked();
    const auto rows = output_rows(out, call.queries, call.heads, call.value_channels);
    float* logs = output_rows(log_sums, call.queries, call.heads, 1).data;
    py::gil_scoped_release unlocked;
    attend(call, rows, logs, threads);
  }

  void backward(Floats out, Array<float> log_sums, Floats incoming, Array<float> of_query, Array<float> of_key,
                Array<float> of_value, int threads) const {
    check_threads(threads);
    const Attention call = checked();
    const auto out_rows = input_rows(out, call.queries, call.heads, call.value_channels);
    const auto incoming_rows = input_rows(incoming, call.queries, call.heads, call.value_channels);
    const float* logs = sized(log_sums, call.heads * call.queries);
    const AttentionGradients found{output_rows(of_query, call.queries, call.heads, call.channels),
                                   output_rows(of_key, call.keys, call.heads, call.channels),
                                   output_rows(of_value, call.keys, call.heads, call.value_channels)};
    py::gil_scoped_release unlocked;
    attend_backward(call, out_rows, logs, incoming_rows, found, threads);
  }
};

}  // namespace

void bind_attention(py::module_& module) {
  py::class_<Call>(module, "Attention")
      .def(py::init<Floats, Floats, Floats, Array<int32_t>, Array<int32_t>, Order, Order, double, double, uint32_t>())
      .def("forward", &Call::forward)
      .def("backward", &Call::backward);
}

}  // namespace hypervox
