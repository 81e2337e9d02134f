// The functions written in C whose effects are known. Any other keeps a compiled function eager.
#pragma once

#include <string_view>

#include "binding/compile/object_kinds.h"

namespace jiffy::python {

/// What a function does with its arguments, besides computing a result from what it reads.
enum class Effect : uint8_t {
  unknown,
  blind,     // sees only their classes
  length,    // reads the first one's
  truth,     // likewise
  items,     // reads their own items
  operands,  // these three read as the Depth of that name does, and call any function among them
  values,
  everything,
  transform,  // calls the function among them, and reads the rest as trees or passes them on
  merges,     // as `dict` does
  get_item,
  contains,
  set_item,
  set_default,
  get_attribute,
  get_plain_attribute,
  set_attribute,
  set_plain_attribute,
  attributes,  // reads all the first one's, but does not look into them
  vars,
  identity,
  hashes,
  instance_check,  // depends on which classes are registered with abstract ones
  seeds,           // is pure unless the first is None
  stores,          // These four change the first, and read the rest as `blind` does,
  extends,         // as `items` does,
  updates,         // as `merges` does,
  rearranges,      // and all of them as `values` does.
};

Effect effect_of_function(std::string_view module, std::string_view name);

/// Of calling a class written in C.
Effect effect_of_class(std::string_view name);

Effect effect_of_method(ObjectKind self, std::string_view name);

}  // namespace jiffy::python
