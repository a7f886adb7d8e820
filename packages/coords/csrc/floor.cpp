// Continuous points to integer cells.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <sstream>
#include <type_traits>
#include <vector>

#include "coords.h"

// GCC picks a copy as the module loads. Both copies round alike, since neither fuses operations.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)
#define HYPERVOX_ALSO_AVX2 __attribute__((target_clones("avx2", "default")))
#else
#define HYPERVOX_ALSO_AVX2
#endif

namespace hypervox {
namespace {

template <class T>
[[noreturn]] void refuse(int64_t row, int64_t column, T value) {
  std::ostringstream message;
  message << "point " << row << " has the coordinate ";
  if (value != value) {
    message << "NaN on axis " << column;
  } else {
    message << value << " on axis " << column << ", whose cell is outside the int32 range";
  }
  throw std::invalid_argument(message.str());
}

// Divides, and returns whether every result is under 2**31 in size. The test is on the bits because a
// comparison of floats may trap, which stops compilers from vectorising it.
template <class T>
HYPERVOX_ALSO_AVX2 bool scale(const char* source, T* values, const T* corners, const T* divisors, int64_t count) {
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  const auto bits_of = [](T value) {
    Bits bits;
    std::memcpy(&bits, &value, sizeof(T));
    return bits;
  };
  constexpr Bits kMagnitude = ~Bits{0} >> 1;
  const Bits largest = bits_of(T(2147483648.0)) - 1;
  Bits borrows = 0;
  for (int64_t i = 0; i < count; ++i) {
    T value;
    std::memcpy(&value, source + i * sizeof(T), sizeof(T));
    values[i] = (value - corners[i]) / divisors[i];
    borrows |= largest - (bits_of(values[i]) & kMagnitude);
  }
  return borrows <= kMagnitude;
}

template <class T>
HYPERVOX_ALSO_AVX2 void round_down(const T* values, int32_t* cells, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    // Truncation went up if it left a negative remainder. Adding zero turns -0 into +0.
    const T whole = static_cast<T>(static_cast<int32_t>(values[i]));
    cells[i] = static_cast<int32_t>(whole + (std::copysign(T(0.5), values[i] - whole + T(0)) - T(0.5)));
  }
}

}  // namespace

template <class T>
Array<int32_t> floor_cells(py::array_t<T, 0> points, Array<T> size, Array<T> origin) {
  require(points.ndim() == 2, "expected points of shape (rows, columns)");
  const int64_t rows = points.shape(0), columns = points.shape(1);
  require(size.size() == columns && origin.size() == columns, "expected one size and one origin per column");
  auto result = make_array<int32_t>({rows, columns});
  int32_t* cells = result.mutable_data();
  const char* data = static_cast<const char*>(static_cast<const py::array&>(points).data());
  const int64_t row_stride = points.strides(0), column_stride = points.strides(1);
  const T *sizes = size.data(), *origins = origin.data();
  {
    py::gil_scoped_release unlocked;
    // A block of rows is treated as one long row, which vectorises for any number of columns.
    const int64_t block = std::max<int64_t>(1, 96 / std::max<int64_t>(columns, 1)), width = block * columns;
    std::vector<T> gathered(width), values(width), divisors(width), corners(width);
    for (int64_t i = 0; i < width; ++i) divisors[i] = sizes[i % columns], corners[i] = origins[i % columns];
    constexpr int64_t kItem = sizeof(T);
    // Fields of packed records may be unaligned.
    const auto load = [&](int64_t row, int64_t column) {
      T value;
      std::memcpy(&value, data + row * row_stride + column * column_stride, kItem);
      return value;
    };
    for (int64_t first = 0; first < rows && columns; first += block) {
      const int64_t height = std::min(block, rows - first), count = height * columns;
      const char* source = data + first * row_stride;
      if (column_stride != kItem || row_stride != columns * kItem) {
        source = reinterpret_cast<const char*>(gathered.data());
        for (int64_t column = 0; column < columns; ++column) {
          for (int64_t row = 0; row < height; ++row) gathered[row * columns + column] = load(first + row, column);
        }
      }
      if (!scale(source, values.data(), corners.data(), divisors.data(), count)) {
        for (int64_t i = 0; i < count; ++i) {
          const int64_t row = first + i / columns, column = i % columns;
          if (!(values[i] >= T(-2147483648.0) && values[i] < T(2147483648.0))) refuse(row, column, load(row, column));
        }
      }
      round_down(values.data(), cells + first * columns, count);
    }
  }
  return result;
}

template Array<int32_t> floor_cells(py::array_t<float, 0>, Array<float>, Array<float>);
template Array<int32_t> floor_cells(py::array_t<double, 0>, Array<double>, Array<double>);

}  // namespace hypervox
