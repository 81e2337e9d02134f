// What a transform's function has in place of a helper object, and changes to either of the two.
#pragma once

#include "binding/trees/redirector.h"

namespace jiffy::python {

class HelperCopy {
 public:
  /// Both must outlive it.
  HelperCopy(const Redirector& redirector, const Redirector::Copy& pair);

  /// For when the function has returned. A stand-in shares its original's state, but any other
  /// copy does not, so this refuses a change to one of those or to its original.
  void settle() const;

 private:
  void restore_originals() const;

  const Redirector& redirector_;
  const Redirector::Copy& pair_;
  Ref first_of_original_;
  Ref first_of_copy_;  // none for a stand-in
};

}  // namespace jiffy::python
