#pragma once

// A column of any library that offers Arrow's C interface, as NumPy's arrays and Python's texts.

#include <algorithm>
#include <deque>
#include <string>
#include <string_view>

#include "arrays.hpp"
#include "arrow_abi.hpp"
#include "distinct_texts.hpp"

namespace nearvote::python {

using Int = std::int64_t;

inline void answer_ctrl_c(std::size_t row) {
  constexpr std::size_t kRowsBetweenLooks = 1 << 16;
  if (row % kRowsBetweenLooks == 0 && PyErr_CheckSignals() != 0) throw py::error_already_set();
}

// What another library has handed over, and gets back when the last column or view is gone.
struct Loan {
  Loan() = default;
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;
  ~Loan() {
    for (ArrowArray& array : arrays) {
      if (array.release != nullptr) array.release(&array);
    }
    if (schema.release != nullptr) schema.release(&schema);
  }

  ArrowSchema schema{};
  std::deque<ArrowArray> arrays;
};

// Some consecutive cells of one array. `first` counts from the start of its buffers.
struct Chunk {
  explicit Chunk(const ArrowArray& whole) : Chunk(whole, 0, whole.length) {}
  Chunk(const ArrowArray& whole, Int start, Int count)
      : array(&whole), first(whole.offset + start), length(count) {}

  template <class T>
  const T* buffer(Int place) const {
    return static_cast<const T*>(array->buffers[place]);
  }
  bool bit(Int place, Int row) const {
    return ((buffer<std::uint8_t>(place)[(first + row) / 8] >> ((first + row) % 8)) & 1) != 0;
  }
  bool has_nulls() const {
    return array->null_count != 0 && array->n_buffers > 0 && array->buffers[0] != nullptr;
  }
  bool is_null(Int row) const { return has_nulls() && !bit(0, row); }

  // An index into a dictionary, or where a text or a list starts. `type` is Arrow's letter for it.
  Int integer(char type, Int row) const {
    switch (type) {
      case 'c':
        return buffer<std::int8_t>(1)[first + row];
      case 'C':
        return buffer<std::uint8_t>(1)[first + row];
      case 's':
        return buffer<std::int16_t>(1)[first + row];
      case 'S':
        return buffer<std::uint16_t>(1)[first + row];
      case 'i':
        return buffer<std::int32_t>(1)[first + row];
      case 'I':
        return buffer<std::uint32_t>(1)[first + row];
      default:
        return buffer<Int>(1)[first + row];
    }
  }

  Int index(char type, Int row) const {
    const Int found = integer(type, row);
    if (found < 0 || found >= array->dictionary->length) {
      throw py::value_error("An index lies outside its dictionary.");
    }
    return found;
  }

  // A `layout` is the type of the offsets, or 'v' for views. A view has 16 bytes: the length, and
  // then either the text or its first four bytes, its buffer and its place there.
  std::string_view text(char layout, Int row) const {
    if (layout != 'v') {
      const Int start = integer(layout, row);
      return {buffer<char>(2) + start, static_cast<std::size_t>(integer(layout, row + 1) - start)};
    }
    constexpr int kLongestInView = 12;
    const std::int32_t* view = buffer<std::int32_t>(1) + 4 * (first + row);
    const char* bytes = view[0] <= kLongestInView ? buffer<char>(1) + 16 * (first + row) + 4
                                                  : buffer<char>(2 + view[2]) + view[3];
    return {bytes, static_cast<std::size_t>(view[0])};
  }

  const ArrowArray* array;
  Int first;
  Int length;
};

// As Chunk::text takes it, or 0 for a type that is neither text nor bytes.
inline char text_layout(std::string_view format) {
  if (format == "u" || format == "z") return 'i';
  if (format == "U" || format == "Z") return 'l';
  return format == "vu" || format == "vz" ? 'v' : '\0';
}

// NumPy's name for the type of a cell of fixed size, or nothing.
inline std::string item_type(const std::string& format) {
  constexpr std::string_view kArrow = "cCsSiIlLefg";
  constexpr std::string_view kNumpy = "bBhHiIqQefd";
  if (format.size() == 1 && kArrow.find(format[0]) != std::string_view::npos) {
    return {kNumpy[kArrow.find(format[0])]};
  }
  if (format == "tdD" || format == "tts" || format == "ttm") return "i";
  if (format.starts_with('t') && !format.starts_with("ti")) return "q";
  if (format.starts_with("w:")) return "V" + format.substr(2);
  if (!format.starts_with("d:")) return {};
  const bool names_bits = std::ranges::count(format, ',') == 2;
  return "V" +
         std::to_string(names_bits ? std::stoi(format.substr(format.rfind(',') + 1)) / 8 : 16);
}

inline py::str decoded(std::string_view text) {
  PyObject* found =
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "backslashreplace");
  if (found == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::str>(found);
}

// A column in all its chunks. A table is a column whose fields are the table's columns.
struct ArrowColumn {
  std::shared_ptr<Loan> loan;
  const ArrowSchema* schema;
  std::vector<Chunk> chunks;

  static ArrowColumn of(const py::object& source) {
    const auto loan = std::make_shared<Loan>();
    if (py::hasattr(source, "__arrow_c_stream__")) {
      const py::object capsule = source.attr("__arrow_c_stream__")();
      read_all(content<ArrowArrayStream>(capsule, "arrow_array_stream"), *loan);
    } else {
      const py::tuple capsules = source.attr("__arrow_c_array__")();
      loan->schema = std::exchange(content<ArrowSchema>(capsules[0], "arrow_schema"), {});
      loan->arrays.push_back(std::exchange(content<ArrowArray>(capsules[1], "arrow_array"), {}));
    }
    ArrowColumn column{loan, &loan->schema, {}};
    for (const ArrowArray& array : loan->arrays) {
      if (array.length > 0) column.chunks.emplace_back(array);
    }
    return column;
  }

  template <class T>
  static T& content(const py::object& capsule, const char* name) {
    auto* found = static_cast<T*>(PyCapsule_GetPointer(capsule.ptr(), name));
    if (found == nullptr) throw py::error_already_set();
    if (found->release == nullptr) throw py::value_error("The table has been read already.");
    return *found;
  }

  static void read_all(ArrowArrayStream& stream, Loan& loan) {
    const bool is_read = without_gil([&] {
      if (stream.get_schema(&stream, &loan.schema) != 0) return false;
      while (stream.get_next(&stream, &loan.arrays.emplace_back()) == 0) {
        if (loan.arrays.back().release != nullptr) continue;
        loan.arrays.pop_back();
        return true;
      }
      return false;
    });
    if (is_read) return;
    const char* cause = stream.get_last_error(&stream);
    throw py::value_error(cause == nullptr ? "The table cannot be read." : cause);
  }

  std::size_t size() const {
    Int count = 0;
    for (const Chunk& chunk : chunks) count += chunk.length;
    return static_cast<std::size_t>(count);
  }

  template <class T, class Function>
  py::array_t<T> each_cell(Function value_of) const {
    const Output<T> found({size()});
    std::size_t at = 0;
    for (const Chunk& chunk : chunks) {
      for (Int row = 0; row < chunk.length; ++row) {
        found.values[at++] = value_of(chunk, row);
        answer_ctrl_c(at);
      }
    }
    return found.array;
  }

  // A read-only array over the lender's memory.
  py::array borrowed(const py::dtype& type, std::size_t count, const void* data) const {
    const py::capsule owner(new std::shared_ptr<Loan>(loan),
                            [](void* held) { delete static_cast<std::shared_ptr<Loan>*>(held); });
    const py::array found(type, static_cast<py::ssize_t>(count), data, owner);
    py::detail::array_proxy(found.ptr())->flags &= ~py::detail::npy_api::NPY_ARRAY_WRITEABLE_;
    return found;
  }

  template <class Function>
  py::list each_field(Function value_of) const {
    py::list found;
    if (std::string_view(schema->format) != "+s") return found;
    for (Int place = 0; place < schema->n_children; ++place) {
      ArrowColumn field{loan, schema->children[place], {}};
      for (const Chunk& chunk : chunks) {
        field.chunks.emplace_back(*chunk.array->children[place], chunk.first, chunk.length);
      }
      found.append(value_of(std::move(field)));
    }
    return found;
  }

  py::list fields() const {
    return each_field([](ArrowColumn field) { return field; });
  }

  py::list names() const {
    return each_field([](const ArrowColumn& field) {
      return decoded(field.schema->name == nullptr ? "" : field.schema->name);
    });
  }

  // The first cell of each field if it is a null, a text or a common number, and else the field.
  py::list first_row() const {
    if (chunks.empty()) throw py::value_error("The table has no rows.");
    return each_field([](ArrowColumn field) -> py::object {
      const ArrowSchema* type = field.schema;
      Chunk cell = field.chunks[0];
      if (type->dictionary != nullptr && !cell.is_null(0)) {
        cell = Chunk(*cell.array->dictionary, cell.index(type->format[0], 0), 1);
        type = type->dictionary;
      }
      const std::string_view format = type->format;
      if (format == "n" || cell.is_null(0)) return py::none();
      if (const char layout = text_layout(format)) return decoded(cell.text(layout, 0));
      if (format == "g") return py::float_(cell.buffer<double>(1)[cell.first]);
      if (format == "f") return py::float_(cell.buffer<float>(1)[cell.first]);
      if (format == "b") return py::bool_(cell.bit(1, 0));
      const bool is_whole = std::string_view("cCsSiIl").find(format[0]) != std::string_view::npos;
      return is_whole ? py::int_(cell.integer(format[0], 0)) : py::cast(std::move(field));
    });
  }

  py::object nulls() const {
    if (std::ranges::none_of(chunks, &Chunk::has_nulls)) return py::none();
    return each_cell<bool>([](const Chunk& chunk, Int row) { return chunk.is_null(row); });
  }

  py::object values() const {
    if (std::string_view(schema->format) == "b") {
      return each_cell<bool>([](const Chunk& chunk, Int row) { return chunk.bit(1, row); });
    }
    const std::string name = item_type(schema->format);
    if (name.empty()) return py::none();
    const py::dtype type(name);
    const auto start = [&](const Chunk& chunk) {
      return chunk.buffer<char>(1) + chunk.first * type.itemsize();
    };
    if (chunks.size() == 1) return borrowed(type, size(), start(chunks[0]));
    py::array joined(type, std::vector<std::size_t>{size()});
    auto* end = static_cast<char*>(joined.mutable_data());
    for (const Chunk& chunk : chunks) {
      end = std::copy_n(start(chunk), chunk.length * type.itemsize(), end);
    }
    return joined;
  }

  // Each cell's place in the chunks' dictionaries, laid end to end, or -1; and those.
  py::object dictionary() const {
    if (schema->dictionary == nullptr) return py::none();
    ArrowColumn entries{loan, schema->dictionary, {}};
    Int start = 0;
    Int end = 0;
    const auto codes = each_cell<Int>([&](const Chunk& chunk, Int row) {
      if (row == 0 && chunk.array->dictionary->length > 0) {
        start = end;
        end += entries.chunks.emplace_back(*chunk.array->dictionary).length;
      }
      return chunk.is_null(row) ? -1 : start + chunk.index(schema->format[0], row);
    });
    return py::make_tuple(codes, std::move(entries));
  }

  // The length of each list, and all their elements.
  py::object lists() const {
    const std::string format = schema->format;
    const bool is_fixed = format.starts_with("+w:");
    if (!is_fixed && format != "+l" && format != "+L") return py::none();
    const Int width = is_fixed ? std::stoll(format.substr(3)) : 0;
    const auto start = [&](const Chunk& chunk, Int row) {
      return is_fixed ? (chunk.first + row) * width
                      : chunk.integer(format[1] == 'l' ? 'i' : 'l', row);
    };
    ArrowColumn elements{loan, schema->children[0], {}};
    for (const Chunk& chunk : chunks) {
      const Int count = start(chunk, chunk.length) - start(chunk, 0);
      if (count > 0)
        elements.chunks.emplace_back(*chunk.array->children[0], start(chunk, 0), count);
    }
    const auto lengths = each_cell<Int>(
        [&](const Chunk& chunk, Int row) { return start(chunk, row + 1) - start(chunk, row); });
    return py::make_tuple(lengths, std::move(elements));
  }

  // The bytes of all the texts, and where each starts and the last one ends. A null is empty.
  py::tuple texts() const {
    const char layout = text_layout(schema->format);
    if (layout == 0) throw py::type_error("The column holds no text.");
    if (layout == 'l' && chunks.size() == 1 && !chunks[0].has_nulls()) {
      const Chunk& all = chunks[0];
      const auto end = static_cast<std::size_t>(all.integer(layout, all.length));
      return py::make_tuple(
          borrowed(py::dtype::of<std::uint8_t>(), end, all.buffer<char>(2)),
          borrowed(py::dtype::of<Int>(), size() + 1, all.buffer<Int>(1) + all.first));
    }
    std::vector<std::string_view> cells;
    const Output<Int> starts({size() + 1});
    starts.values[0] = 0;
    for (const Chunk& chunk : chunks) {
      for (Int row = 0; row < chunk.length; ++row) {
        cells.push_back(chunk.is_null(row) ? std::string_view() : chunk.text(layout, row));
        starts.values[cells.size()] = starts.values[cells.size() - 1] + std::ssize(cells.back());
      }
    }
    const Output<std::uint8_t> bytes({static_cast<std::size_t>(starts.values.back())});
    std::uint8_t* end = bytes.values.data();
    for (const std::string_view cell : cells) end = std::ranges::copy(cell, end).out;
    return py::make_tuple(bytes.array, starts.array);
  }

  // Each cell's place among the different texts, or -1; and those. A dictionary is not spelled out.
  py::object distinct_texts() const {
    const bool is_coded = schema->dictionary != nullptr;
    const char layout = text_layout((is_coded ? schema->dictionary : schema)->format);
    if (layout == 0) return py::none();
    DistinctTexts distinct;
    const auto code_of = [&](const Chunk& chunk, Int row) {
      return chunk.is_null(row) ? -1 : distinct.code_of(chunk.text(layout, row));
    };
    constexpr Int kNotYet = -2;
    std::vector<Int> by_index;
    const auto code_of_entry = [&](const Chunk& chunk, Int row) {
      const Chunk entries(*chunk.array->dictionary);
      if (row == 0) by_index.assign(static_cast<std::size_t>(entries.length), kNotYet);
      if (chunk.is_null(row)) return Int{-1};
      const Int index = chunk.index(schema->format[0], row);
      Int& code = by_index[static_cast<std::size_t>(index)];
      if (code == kNotYet) code = code_of(entries, index);
      return code;
    };
    const auto codes = is_coded ? each_cell<Int>(code_of_entry) : each_cell<Int>(code_of);
    py::list found;
    for (const std::string_view text : distinct.texts()) {
      found.append(decoded(text));
      answer_ctrl_c(found.size());
    }
    return py::make_tuple(codes, found);
  }
};

}  // namespace nearvote::python
