// Gather and reduce. One task owns each output value and adds its terms in order, so threads never change the bits.
#include <pybind11/numpy.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <optional>
#include <vector>

#include "runtime.h"

namespace py = pybind11;

namespace hypervox {
namespace {

template <class T>
using Rows = py::array_t<T, py::array::c_style>;
using Indices = Rows<int32_t>;

constexpr int64_t kTaskValues = 1 << 17;  // About this many values are read by one task.
constexpr int64_t kRun = 256;             // A longer sum is carried in double precision, one run at a time.
constexpr int64_t kLine = 16;             // Channels are split between threads in whole cache lines.

// The positions that each output owns: a row of a table, or a segment.
struct Links {
  const int32_t *index, *starts;
  int64_t outputs, width, size, inputs;

  Links(const Indices& index_array, const std::optional<Indices>& starts_array, int64_t inputs)
      : index(index_array.data()), starts(nullptr), width(0), size(index_array.size()), inputs(inputs) {
    if (starts_array) {
      starts = starts_array->data(), outputs = starts_array->size() - 1;
      require(outputs >= 0 && starts[0] >= 0 && starts[outputs] <= size && std::is_sorted(starts, starts + outputs + 1),
              "starts must ascend within the index");
    } else {
      require(index_array.ndim() == 2, "an index without starts must be a table");
      outputs = index_array.shape(0), width = index_array.shape(1);
    }
  }

  int64_t begin(int64_t output) const { return starts ? starts[output] : output * width; }

  // Calls visit(position, input row) for the present positions of [from, to), and counts them. Listing them first
  // spares a mispredicted branch for each absent one.
  template <class Visit>
  int64_t each(int64_t from, int64_t to, Visit visit) const {
    int32_t present[kRun];
    int64_t total = 0;
    for (; from < to; from += kRun) {
      int count = 0;
      for (int64_t j = from, stop = std::min(to, from + kRun); j < stop; ++j) {
        present[count] = int32_t(j);
        count += index[j] >= 0;
      }
      for (int n = 0; n < count; ++n) {
        const int64_t row = index[present[n]];
        if (row >= inputs) throw std::invalid_argument("the index names a row that does not exist");
        visit(int64_t(present[n]), row);
      }
      total += count;
    }
    return total;
  }

  int64_t outputs_per_task(int64_t channels) const {
    return std::max<int64_t>(1, kTaskValues / ((size / std::max<int64_t>(outputs, 1) + 1) * (channels + 1)));
  }
};

// Calls body(output, first channel, channel count). Where outputs are few and long, threads share out the channels.
template <class Body>
void each_output(const Links& links, int64_t channels, int threads, Body body) {
  if (links.outputs == 0 || channels == 0) return;
  const int64_t step = links.outputs_per_task(channels), blocks = divide_up(links.outputs, step);
  const int64_t shares = links.size * channels < kTaskValues ? 1 : divide_up(threads, blocks);
  const int64_t span = round_up(divide_up(channels, shares), kLine), spans = divide_up(channels, span);
  py::gil_scoped_release unlocked;
  parallel_for(blocks * spans, threads, [&](int64_t task, int) {
    const int64_t from = task / spans * step, first = task % spans * span;
    for (int64_t i = from; i < std::min(links.outputs, from + step); ++i) body(i, first, std::min(span, channels - first));
  });
}

template <class T>
void require_rows(const Rows<T>& array, int64_t rows, int64_t channels) {
  require(array.ndim() == 2 && array.shape(0) == rows && array.shape(1) == channels, "an array has the wrong shape");
}

// add(sum, position, offset of the input's values, first channel, channel count) adds one term.
template <class T, class Add>
void sum_terms(const Links& links, int64_t channels, bool mean, T* out, int threads, Add add) {
  each_output(links, channels, threads, [&](int64_t i, int64_t first, int64_t count) {
    const auto add_run = [&](T* sum, int64_t from, int64_t to) {
      std::fill_n(sum, count, T(0));
      return links.each(from, to, [&](int64_t j, int64_t row) { add(sum, j, row * channels + first, first, count); });
    };
    T* result = out + i * channels + first;
    const int64_t from = links.begin(i), to = links.begin(i + 1);
    if (to - from <= kRun) {
      const T terms = T(add_run(result, from, to));
      if (mean && terms > 1)
        for (int64_t c = 0; c < count; ++c) result[c] /= terms;
      return;
    }
    std::vector<double> total(count);
    std::vector<T> run(count);
    int64_t terms = 0;
    for (int64_t j = from; j < to; j += kRun) {
      terms += add_run(run.data(), j, std::min(to, j + kRun));
      for (int64_t c = 0; c < count; ++c) total[c] += run[c];
    }
    for (int64_t c = 0; c < count; ++c) result[c] = T(mean && terms ? total[c] / double(terms) : total[c]);
  });
}

template <class T>
void gather_sum(Rows<T> features, Indices index, std::optional<Indices> starts, std::optional<Indices> entries,
                std::optional<Rows<T>> weights, std::optional<Indices> chosen, bool mean, Rows<T> out, int threads) {
  const Links links(index, starts, features.shape(0));
  const int64_t channels = features.shape(1);
  require_rows(out, links.outputs, channels);
  require(!entries || entries->size() == links.size, "entries must be as long as the index");
  const T* x = features.data();
  const int32_t* numbers = entries ? entries->data() : nullptr;
  const auto number = [=](int64_t j) { return numbers ? numbers[j] : int32_t(j); };
  const auto run = [&](auto add) { sum_terms(links, channels, mean, out.mutable_data(), threads, add); };

  if (chosen) {
    require_rows(*chosen, links.inputs, channels);
    const int32_t* winners = chosen->data();
    run([=](T* __restrict sum, int64_t j, int64_t at, int64_t, int64_t count) {
      const int32_t e = number(j);
      for (int64_t c = 0; c < count; ++c) {
        const T value = x[at + c];
        sum[c] += winners[at + c] == e ? value : T(0);
      }
    });
  } else if (!weights) {
    run([=](T* __restrict sum, int64_t, int64_t at, int64_t, int64_t count) {
      for (int64_t c = 0; c < count; ++c) sum[c] += x[at + c];
    });
  } else if (weights->ndim() == 1) {
    require(weights->size() == links.size, "there must be one weight for each entry of the index");
    const T* w = weights->data();
    run([=](T* __restrict sum, int64_t j, int64_t at, int64_t, int64_t count) {
      const T weight = w[number(j)];
      for (int64_t c = 0; c < count; ++c) sum[c] += weight * x[at + c];
    });
  } else {
    const uint32_t width = uint32_t(weights->shape(0));
    require_rows(*weights, width, channels);
    require(width > 0 || links.size == 0, "there must be weights for each column of the table");
    const T* w = weights->data();
    run([=](T* __restrict sum, int64_t j, int64_t at, int64_t first, int64_t count) {
      const T* weight = w + int64_t(uint32_t(number(j)) % width) * channels + first;
      for (int64_t c = 0; c < count; ++c) sum[c] += weight[c] * x[at + c];
    });
  }
}

template <class T>
void raise_to(T* __restrict best, const T* __restrict values, int64_t count) {
  for (int64_t c = 0; c < count; ++c) {
    const T old = best[c], value = values[c];
    best[c] = (value > old) | (value != value) ? value : old;
  }
}

template <class T>
void raise_to(T* __restrict best, int32_t* __restrict winner, const T* __restrict values, int32_t j, int64_t count) {
  for (int64_t c = 0; c < count; ++c) {
    const T old = best[c], value = values[c];
    const int32_t wins = -int32_t((value > old) | ((value != value) & (old == old)));
    winner[c] = (j & wins) | (winner[c] & ~wins);
  }
  raise_to(best, values, count);
}

template <class T>
void gather_max(Rows<T> features, Indices index, std::optional<Indices> starts, Rows<T> out,
                std::optional<Indices> chosen, int threads) {
  const Links links(index, starts, features.shape(0));
  const int64_t channels = features.shape(1);
  require_rows(out, links.outputs, channels);
  if (chosen) require_rows(*chosen, links.outputs, channels);
  const T* x = features.data();
  T* maxima = out.mutable_data();
  int32_t* winners = chosen ? chosen->mutable_data() : nullptr;
  each_output(links, channels, threads, [&](int64_t i, int64_t first, int64_t count) {
    T* best = maxima + i * channels + first;
    int32_t* winner = winners ? winners + i * channels + first : nullptr;
    bool started = false;
    links.each(links.begin(i), links.begin(i + 1), [&](int64_t j, int64_t row) {
      const T* values = x + row * channels + first;
      if (!started) {
        started = true;
        std::copy_n(values, count, best);
        if (winner) std::fill_n(winner, count, int32_t(j));
      } else if (winner) {
        raise_to(best, winner, values, int32_t(j), count);
      } else {
        raise_to(best, values, count);
      }
    });
    if (!started) std::fill_n(best, count, T(0));
    if (!started && winner) std::fill_n(winner, count, -1);
  });
}

template <class T>
T dot(const T* a, const T* b, int64_t count) {
  T lanes[8] = {};  // Separate sums, which the compiler may put in a vector without reordering any.
  int64_t c = 0;
  for (; c + 8 <= count; c += 8)
    for (int lane = 0; lane < 8; ++lane) lanes[lane] += a[c + lane] * b[c + lane];
  T sum = ((lanes[0] + lanes[4]) + (lanes[1] + lanes[5])) + ((lanes[2] + lanes[6]) + (lanes[3] + lanes[7]));
  for (; c < count; ++c) sum += a[c] * b[c];
  return sum;
}

// The shape of `out` tells per-entry products from per-channel ones.
template <class T>
void gather_products(Rows<T> features, Rows<T> gradient, Indices index, std::optional<Indices> starts, Rows<T> out,
                     int threads) {
  const Links links(index, starts, features.shape(0));
  const int64_t channels = features.shape(1), size = out.size();
  const bool per_channel = out.ndim() == 2;
  require_rows(gradient, links.outputs, channels);
  require(per_channel ? !starts && size == links.width * channels : size == links.size, "out has the wrong shape");
  const T *x = features.data(), *g = gradient.data();
  T* result = out.mutable_data();
  py::gil_scoped_release unlocked;
  std::fill_n(result, size, T(0));
  if (size == 0 || links.outputs == 0) return;

  // The blocks depend on the shapes alone, and their partial sums are added in order.
  const int64_t step = std::max(links.outputs_per_task(channels), per_channel ? divide_up(links.outputs, 128) : 1);
  const int64_t blocks = divide_up(links.outputs, step);
  Scratch<T> partials(per_channel ? blocks * size : 1);
  parallel_for(blocks, threads, [&](int64_t block, int) {
    T* partial = per_channel ? partials.data() + block * size : nullptr;
    if (per_channel) std::fill_n(partial, size, T(0));
    for (int64_t i = block * step; i < std::min(links.outputs, (block + 1) * step); ++i) {
      const int64_t from = links.begin(i);
      links.each(from, links.begin(i + 1), [&](int64_t j, int64_t row) {
        const T *a = x + row * channels, *b = g + i * channels;
        if (!per_channel) return void(result[j] = dot(a, b, channels));
        T* __restrict sum = partial + (j - from) * channels;
        for (int64_t c = 0; c < channels; ++c) sum[c] += a[c] * b[c];
      });
    }
  });
  for (int64_t block = 0; per_channel && block < blocks; ++block)
    for (int64_t v = 0; v < size; ++v) result[v] += partials.data()[block * size + v];
}

// A counting sort of the present positions by the row that they read.
void reverse_links(Indices index, std::optional<Indices> starts, Indices readers_array, Indices bounds_array,
                   Indices entries_array) {
  const Links links(index, starts, bounds_array.size() - 1);
  require(links.inputs >= 0, "the number of rows must not be negative");
  require(readers_array.size() == links.size && entries_array.size() == links.size, "an array has the wrong shape");
  int32_t *readers = readers_array.mutable_data(), *entries = entries_array.mutable_data();
  int32_t *bounds = bounds_array.mutable_data(), *next = bounds + 1;
  py::gil_scoped_release unlocked;
  std::fill_n(bounds, links.inputs + 1, 0);
  links.each(links.begin(0), links.begin(links.outputs), [&](int64_t, int64_t row) { ++next[row]; });
  int32_t total = 0;
  for (int64_t row = 0; row < links.inputs; ++row) {
    const int32_t count = next[row];
    next[row] = total, total += count;
  }
  for (int64_t i = 0; i < links.outputs; ++i)
    links.each(links.begin(i), links.begin(i + 1), [&](int64_t j, int64_t row) {
      const int32_t place = next[row]++;
      readers[place] = int32_t(i), entries[place] = int32_t(j);
    });
  std::fill(readers + total, readers + links.size, -1);
}

}  // namespace

void bind_gather(py::module_& module) {
  // Exact types match in pybind11's first pass, so no array is converted.
  module.def("gather_sum", gather_sum<float>).def("gather_sum", gather_sum<double>);
  module.def("gather_max", gather_max<float>).def("gather_max", gather_max<double>);
  module.def("gather_products", gather_products<float>).def("gather_products", gather_products<double>);
  module.def("reverse_links", reverse_links);
}

}  // namespace hypervox
