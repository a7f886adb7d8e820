// Continuous points to integer cells.
#include <cstring>
#include <sstream>

#include "coords.h"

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
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < columns; ++column) {
        T value;  // Fields of packed records may be unaligned.
        std::memcpy(&value, data + row * row_stride + column * column_stride, sizeof(T));
        const T scaled = (value - origins[column]) / sizes[column];
        if (!(scaled >= T(-2147483648.0) && scaled < T(2147483648.0))) refuse(row, column, value);
        const int32_t truncated = static_cast<int32_t>(scaled);
        *cells++ = truncated - (scaled < static_cast<T>(truncated));
      }
    }
  }
  return result;
}

template Array<int32_t> floor_cells(py::array_t<float, 0>, Array<float>, Array<float>);
template Array<int32_t> floor_cells(py::array_t<double, 0>, Array<double>, Array<double>);

}  // namespace hypervox
