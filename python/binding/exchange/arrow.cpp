#include "binding/exchange/arrow.h"

#include "binding/exchange/borrow_and_lend.h"
#include "binding/ragged/ragged.h"
#include "core/gil.h"
#include "io/arrow.h"

namespace jiffy::python {
namespace {

using arrow_io::Owned;

template <class Struct>
constexpr const char* capsule_name = std::is_same_v<Struct, ArrowSchema>  ? "arrow_schema"
                                     : std::is_same_v<Struct, ArrowArray> ? "arrow_array"
                                                                          : "arrow_array_stream";

// A consumer moves the struct out, and so leaves nothing to release.
template <class Struct>
Ref make_capsule(Owned<Struct> contents) {
  static_assert(std::is_standard_layout_v<Owned<Struct>>);  // so it has its struct's address
  auto held = std::make_unique<Owned<Struct>>(std::move(contents));
  Ref capsule = Ref::steal(PyCapsule_New(held.get(), capsule_name<Struct>, [](PyObject* ended) {
    delete static_cast<Owned<Struct>*>(PyCapsule_GetPointer(ended, PyCapsule_GetName(ended)));
  }));
  [[maybe_unused]] const auto* capsules_now = held.release();
  return capsule;
}

template <class Struct>
Struct& contents_of(const char* operation, PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, capsule_name<Struct>) == 0) {
    fail<TypeError>(operation, ": expected a capsule named '", capsule_name<Struct>, "', got ",
                    text_of(capsule));
  }
  return *static_cast<Struct*>(PyCapsule_GetPointer(capsule, capsule_name<Struct>));
}

std::shared_ptr<void> lend(const Array& x) {
  return std::shared_ptr<Loan>(new Loan(x),
                               [](Loan* ended) { delete_on_any_thread(ended, ended->array); });
}

// The width of the offsets is the one choice of representation. A consumer casts for any other.
bool should_be_large(const char* operation, const Ragged& x, PyObject* requested) {
  if (requested == Py_None) return true;
  const auto& schema = contents_of<ArrowSchema>(operation, requested);
  if (schema.release == nullptr || schema.format == nullptr)
    fail<ValueError>(operation, ": the requested schema has been released");
  return schema.format != arrow_io::list_format || x.values().shape()[0] > INT32_MAX;
}

std::unique_ptr<ForeignMemory> keep(Owned<ArrowArray> chunk) {
  struct Kept final : ForeignMemory {
    explicit Kept(Owned<ArrowArray> taken) : array(std::move(taken)) {}
    ~Kept() override {
      const SavedException in_flight;  // Releasing may run Python code.
      const Owned<ArrowArray> ended(std::move(array));
    }
    Owned<ArrowArray> array;
  };
  return std::make_unique<Kept>(std::move(chunk));
}

// The producer may wait for threads of its own that need the interpreter.
arrow_io::Column read_unlocked(ArrowArrayStream& stream) {
  Owned taken(stream);
  const GilScope unlocked(true);
  return arrow_io::column_of(taken.value);
}

Ragged import_rows(PyObject* object) {
  constexpr auto operation = "Ragged.from_arrow";
  static PyObject* const array_method = intern("__arrow_c_array__");
  static PyObject* const stream_method = intern("__arrow_c_stream__");
  if (is_ragged(object)) return ragged_in(object);
  if (const Ref method = find_attribute(object, array_method)) {
    const Ref pair = call_vector(method.get(), nullptr, 0, nullptr);
    const auto [schema, array] = split_pair(pair.get(), operation, "__arrow_c_array__");
    return import_column(arrow_io::column_of(contents_of<ArrowSchema>(operation, schema.get()),
                                             contents_of<ArrowArray>(operation, array.get())),
                         keep);
  }
  const Ref method = find_attribute(object, stream_method);
  if (!method) {
    fail<TypeError>(operation,
                    ": expected an object with __arrow_c_array__ or __arrow_c_stream__, ", "got ",
                    type_name(object));
  }
  const Ref stream = call_vector(method.get(), nullptr, 0, nullptr);
  return import_column(read_unlocked(contents_of<ArrowArrayStream>(operation, stream.get())), keep);
}

}  // namespace

void bind_arrow(const Scope& type) {
  type.def_static(
      "from_arrow(array, /)",
      "The rows of an Arrow list array or chunked column, without nulls. The values are "
      "read-only, and shared unless they are bool or lie in several chunks.",
      [](const Typed<"object">& array) { return import_rows(array.get()); });
  type.def(
      "__arrow_c_schema__(self, /)", "A capsule of its Arrow type, a large_list.",
      [](const Ragged& x) -> Typed<"object"> {
        return {make_capsule(arrow_io::export_schema("__arrow_c_schema__", x, true))};
      });
  type.def(
      "__arrow_c_array__(self, /, requested_schema=None)",
      "Arrow's capsules, which share the values unless they are bool or not contiguous.",
      [](const Ragged& x, const Typed<"object">& requested) -> Typed<"tuple[object, object]"> {
        constexpr auto operation = "__arrow_c_array__";
        const bool is_large = should_be_large(operation, x, requested.get());
        const Ref schema = make_capsule(arrow_io::export_schema(operation, x, is_large));
        return {pack(schema, make_capsule(arrow_io::export_array(operation, x, is_large, lend)))};
      });
}

}  // namespace jiffy::python
