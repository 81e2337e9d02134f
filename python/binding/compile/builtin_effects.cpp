#include "binding/compile/builtin_effects.h"

#include <span>

namespace jiffy::python {
namespace {

struct Row {
  Effect effect;
  std::string_view names;  // "*" for all others
};

Effect find(std::span<const Row> rows, std::string_view name) {
  for (const Row& row : rows) {
    if (row.names == "*" || has_word(row.names, name)) return row.effect;
  }
  return Effect::unknown;
}

constexpr Row builtin_functions[] = {
    {Effect::blind, "callable globals isinstance issubclass"},
    {Effect::length, "len"},
    {Effect::items, "iter next"},
    {Effect::values,
     "abs all any ascii bin chr divmod format hex max min oct ord pow repr round sorted sum"},
    {Effect::get_attribute, "getattr hasattr"},
    {Effect::set_attribute, "setattr"},
    {Effect::vars, "vars"},
    {Effect::identity, "id"},
    {Effect::hashes, "hash"},
};

constexpr Row operator_functions[] = {
    {Effect::get_item, "getitem"},
    {Effect::set_item, "setitem"},
    {Effect::truth, "not_ truth"},
    {Effect::values,
     "abs add and_ eq floordiv ge gt index invert le lshift lt matmul mod mul ne neg or_ pos pow "
     "rshift sub truediv xor"},
    {Effect::rearranges, "iadd iand ifloordiv imatmul imod imul ior ipow isub itruediv ixor"},
};

// Jiffy's functions compute by ops, or tell the observer that they do otherwise (`note_read`).
// The exceptions are those with state of their own.
constexpr Row jiffy_functions[] = {
    {Effect::unknown,
     "array2string from_dlpack get_num_threads get_printoptions memory_stats profile "
     "set_num_threads set_printoptions _is_written_in_place _probe_memory _probe_multiply_adds "
     "_read_npy _read_safetensors _replace_file _set_llvm_command _start_profile _stop_profile "
     "_write_npy "
     "_write_safetensors"},
    {Effect::seeds, "_default_rng"},
    {Effect::blind, "_compile _is_scalar"},
    {Effect::transform, "_checkpoint _custom_vjp _grad _jacobian _jvp _vjp _vmap"},
    {Effect::operands, "*"},
};

constexpr Row classes[] = {
    {Effect::blind,
     "object classmethod method property slice staticmethod super type functools.partial "
     "operator.attrgetter operator.itemgetter jiffy._core._ModuleBase"},
    {Effect::truth, "bool"},
    {Effect::items,
     "enumerate frozenset list reversed set tuple zip collections.deque itertools.chain "
     "itertools.combinations itertools.combinations_with_replacement itertools.cycle "
     "itertools.islice itertools.pairwise itertools.permutations itertools.product "
     "itertools.repeat itertools.zip_longest itertools.batched"},
    {Effect::merges, "dict collections.OrderedDict types.SimpleNamespace"},
    {Effect::values,
     "bytes complex filter float int map range str collections.defaultdict numpy.dtype "
     "types.GenericAlias itertools.accumulate itertools.compress itertools.count "
     "itertools.dropwhile itertools.filterfalse itertools.groupby itertools.starmap "
     "itertools.takewhile"},
    {Effect::operands, "jiffy.DType"},
};

constexpr Row common_methods[] = {
    {Effect::get_plain_attribute, "__getattribute__"},
    {Effect::set_plain_attribute, "__setattr__"},
    {Effect::blind, "__instancecheck__ __subclasscheck__ __subclasshook__ __class_getitem__"},
    {Effect::length, "__len__"},
    {Effect::values, "__eq__ __ne__ __hash__ __repr__ __str__ __format__"},
};

constexpr Row container_methods[] = {
    {Effect::get_item, "__getitem__"},
    {Effect::contains, "__contains__"},
    {Effect::set_item, "__setitem__"},
    {Effect::set_default, "setdefault"},
    {Effect::items, "copy items keys values __copy__ __getnewargs__ __iter__ __reversed__"},
    {Effect::attributes, "__getstate__ __reduce__ __reduce_ex__"},
    {Effect::values,
     "count difference index indices intersection isdisjoint issubset issuperset "
     "symmetric_difference union __add__ __and__ __mul__ __or__ __sub__"},
    {Effect::stores,
     "add append appendleft clear discard insert move_to_end pop popitem popleft reverse rotate "
     "__delitem__"},
    {Effect::extends, "extend extendleft"},
    {Effect::updates, "update"},
    {Effect::rearranges, "difference_update intersection_update remove sort"},
};

constexpr Row value_methods[] = {
    {Effect::unknown, "dump tofile"},
    {Effect::everything, "format format_map"},
    {Effect::values, "*"},
};

constexpr Row object_methods[] = {
    {Effect::attributes, "__getstate__ __reduce__ __reduce_ex__"},
    {Effect::values, "fromkeys from_iterable fromhex from_bytes"},  // of a class
};

}  // namespace

Effect effect_of_function(std::string_view module, std::string_view name) {
  if (module == "builtins") return find(builtin_functions, name);
  if (module == "jiffy._core" || module == "jiffy.linalg") return find(jiffy_functions, name);
  if (module == "_operator") return find(operator_functions, name);
  if (module == "_abc" && has_word("_abc_instancecheck _abc_subclasscheck", name))
    return Effect::instance_check;
  const bool is_pure = module == "math" || module == "cmath" ||
                       (module == "_functools" && name == "reduce") ||
                       (module == "_bisect" && name.starts_with("bisect"));
  return is_pure ? Effect::values : Effect::unknown;
}

Effect effect_of_class(std::string_view name) { return find(classes, name); }

Effect effect_of_method(ObjectKind self, std::string_view name) {
  if (self == ObjectKind::array) return Effect::operands;
  if (const Effect common = find(common_methods, name); common != Effect::unknown) return common;
  switch (self) {
    case ObjectKind::value:
      return find(value_methods, name);
    case ObjectKind::dict:
    case ObjectKind::view:
      return name == "get" ? Effect::contains : find(container_methods, name);
    case ObjectKind::frozen:
    case ObjectKind::list:
    case ObjectKind::bag:
      return find(container_methods, name);
    case ObjectKind::iterator:
      return has_word("close send throw __iter__ __next__", name) ? Effect::items : Effect::unknown;
    case ObjectKind::object:
      return find(object_methods, name);
    case ObjectKind::wrapper:  // a ufunc, given numbers
      return name == "reduce" ? Effect::values : Effect::unknown;
    default:
      return Effect::unknown;
  }
}

}  // namespace jiffy::python
