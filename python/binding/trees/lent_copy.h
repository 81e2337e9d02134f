// A helper object's copy that a transform's function may change, as if it were the original.
#pragma once

#include "binding/trees/redirector.h"

namespace jiffy::python {

class LentCopy {
 public:
  /// Both must outlive it.
  LentCopy(const Redirector& redirector, const Redirector::Copy& pair);

  /// Makes to the original the changes that have been made to the copy. Refuses if both have
  /// changed in one place, since neither change has seen the other.
  void carry_changes_over() const;

 private:
  struct State {
    State(PyObject* object, Holder holder);

    Ref attributes;  // a dict
    Ref items;       // a tuple, with a dict's keys and values in turn
  };

  void carry_attributes_over(const State& now) const;
  void carry_items_over(const State& now) const;
  void before_change(bool original_has_changed) const;

  const Redirector& redirector_;
  const Redirector::Copy& pair_;
  State first_of_copy_;
  State first_of_original_;
};

}  // namespace jiffy::python
