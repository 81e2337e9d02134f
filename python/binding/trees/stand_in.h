// What a transform's function gets for an instance that refers to the model. It shares all the
// original's attributes, and shows other values for just those that lead back to the model.
// jiffy/_stand_ins.py makes its class.
#pragma once

#include <functional>

#include "binding/python.h"

namespace jiffy::python {

/// One that shows what `instance` does, which may be a stand-in itself.
Ref make_stand_in(PyObject* instance);

/// Makes a new stand-in show `redirect(value)` for each attribute.
void redirect_stand_in(PyObject* stand_in, const std::function<Ref(PyObject*)>& redirect);

/// The instance whose attributes it shares, or null if it is no stand-in.
PyObject* stood_for(PyObject* object);

/// The class of that instance, or else the object's own.
PyTypeObject* plain_type(PyObject* object);

/// What a stand-in shows for the value that its original has under a name.
PyObject* shown_by(PyObject* stand_in, PyObject* name, PyObject* value);

}  // namespace jiffy::python
