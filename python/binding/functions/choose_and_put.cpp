// Choosing among arrays element by element, and writing at flat positions or along an axis.
#include "binding/functions/argument_kinds.h"
#include "binding/module.h"
#include "jiffy/jiffy.h"

namespace jiffy::python {

/// A sequence whose numbers stay scalars, and so adopt the dtype of the arrays among them.
struct Choices {
  std::span<const Operand> operands;
};

template <>
struct Caster<Choices> {
  static constexpr Annotation annotation = Caster<std::span<const Array>>::annotation;
  explicit Caster(const Argument& argument) {
    if (PySequence_Check(argument.object()) == 0) argument.refuse("a sequence of arrays");
    items = Ref::steal(PySequence_Tuple(argument.object()));
    const std::span<PyObject* const> all(PySequence_Fast_ITEMS(items.get()),
                                         tuple_size(items.get()));
    arrays.pad_to(static_cast<int>(all.size()), Array());
    for (size_t i = 0; i < all.size(); ++i) {
      Scalar scalar;
      if (!to_scalar(all[i], scalar)) {
        arrays[i] = Caster<Array>({argument.function, nullptr, all, i}).get();
      }
      operands.push_back(arrays[i].defined() ? Operand(arrays[i]) : Operand(scalar));
    }
  }
  Caster(const Caster&) = delete;
  Choices get() const { return {operands}; }
  Ref items;
  detail::SmallVector<Array, 6> arrays;
  detail::SmallVector<Operand, 6> operands;
};

void bind_choose_and_put(PyObject* module) {
  const Scope scope(module);
  scope.def("select(condlist, choicelist, default=0)",
            "At each place, the choice of the first condition that holds there, or else `default`. "
            "They all broadcast together.",
            [](std::span<const Array> conditions, Choices choices, const Operand& otherwise) {
              return select(conditions, choices.operands, otherwise);
            });
  scope.def_with_method(
      "choose(x, /, choices, out=None, mode='raise')",
      "At each place, the choice whose number x holds there. They all broadcast together. A number "
      "out of range raises, or with mode 'wrap' or 'clip' is brought into range.",
      [](const Array& indices, Choices choices, Out out, const std::string& mode) {
        return result_in("choose",
                         choose(as_indices(indices), choices.operands, index_mode("choose", mode)),
                         out);
      });
  scope.def_with_method(
      "put(x, /, indices, values, mode='raise')",
      "Writes `values`, repeated if they are too few, at `indices` into x's elements in row-major "
      "order. An index out of range raises, or with mode 'wrap' or 'clip' is brought into range.",
      [](const Typed<"Array">& x, const Array& indices, const Operand& values,
         const Typed<"str">& mode) {
        static PyObject* const usual = intern("raise");
        put(writable_array("put", x.get()), as_indices(indices), values,
            mode.get() == usual ? IndexMode::raise : index_mode("put", text_of(mode.get())));
      });
  scope.def("put_along_axis(x, /, indices, values, axis=-1)",
            "Writes `values`, broadcast, where take_along_axis reads.",
            [](const Typed<"Array">& x, const Array& indices, const Operand& values,
               std::optional<int64_t> axis) {
              put_along_axis(writable_array("put_along_axis", x.get()), as_indices(indices), values,
                             axis);
            });
}

}  // namespace jiffy::python
