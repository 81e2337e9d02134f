// Making the functions and helper objects of a rebuilt Module reach it, and not the original.
#pragma once

#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "binding/trees/reference_holders.h"
#include "jiffy/array.h"

namespace jiffy::python {

/// Copies just those objects through which something leads to an object that has been replaced.
class Redirector {
 public:
  /// How far to look from each starting point, so that a data set costs no more than a few objects.
  struct Reach {
    int64_t objects;  // to look into
    int64_t entries;  // to look at in each
    int64_t samples;  // of a list's, tuple's or set's entries to look into
  };
  static constexpr Reach near{96, 128, 8};
  static constexpr Reach far{4096, 1024, 256};
  static constexpr Reach everywhere{INT64_MAX, INT64_MAX, INT64_MAX};

  /// What the copies are for. Only those in a `copy` may replay, so the others need not `compile`.
  enum class Purpose { stand_in, gradient, copy };

  Redirector(Reach reach, Purpose purpose) : reach_(reach), purpose_(purpose) {}

  /// The first replacement of an object stands. The search stops at one that is its own.
  void replace(PyObject* original, PyObject* replacement);

  /// The object, or a copy that reaches the replacements.
  Ref operator()(PyObject* object);

  /// Does that in place to all that a fresh collection or instance holds.
  void repoint(PyObject* fresh);

  /// False if something was too large or too opaque to tell, and so may still reach an original.
  bool is_sure() const { return is_sure_; }

  /// What an object has replaced, or else the object. For use once all is redirected.
  PyObject* original_of(PyObject* object) const;

  struct Copy {
    Ref original;
    Ref copy;
    Holder holder;
  };

  /// Those of its copies that can be changed.
  const std::vector<Copy>& mutable_copies() const { return mutable_copies_; }

 private:
  struct Known {
    Ref object;
    Ref replacement = {};
    bool leads = false;  // to something that is replaced
    bool is_searched = false;
    std::vector<Known*> holders = {};  // that wait to hear whether it does
  };

  Known& known(PyObject* object);
  void search(Known& start);
  Known* meet(PyObject* part, bool may_search);
  static void mark(Known& first);
  Ref copy(Known& known);
  Ref copy_mutable(Known& known, Holder holder);
  Ref copy_function(PyObject* function);
  Ref redirect_each(PyObject* iterable);
  void repoint_dict(PyObject* dict);

  Reach reach_;
  Purpose purpose_;
  bool is_sure_ = true;
  std::unordered_map<PyObject*, Known> known_;
  std::unordered_set<const void*> storages_;  // of the arrays that are replaced
  std::vector<Copy> mutable_copies_;
  mutable std::unordered_map<PyObject*, PyObject*> originals_;  // made on first need
};

}  // namespace jiffy::python
