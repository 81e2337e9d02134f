// The loops that users call, for fronts that carry more than arrays.
#pragma once

#include "transforms/control_flow.h"

namespace jiffy {

/// A step of `scan`. It is given the carry's form, and leaves the next one there.
using FormedScanStep =
    std::function<ScanResult(const Arrays& carry, const Arrays& x, std::string& form)>;

ScanResult scan(const FormedScanStep& step, Arrays carry, std::string& form, const Arrays& inputs,
                ScanOptions options);

Arrays while_loop(const std::function<Array(const Carry&)>& condition, const Step& body,
                  Carry carry, const char* name = "while_loop");

Arrays fori_loop(const Operand& lower, const Operand& upper,
                 const std::function<Carry(const Array& i, const Carry&)>& body, Carry carry);

/// Whether a value of one dtype may take the place of another. A weak float stands for a number,
/// which fits any float.
bool fits(DType a, DType b);

/// Throws unless `now` has the shapes of `before`, less its first `extra_axes`, and if asked dtypes
/// that fit. `what` they are is for the message.
void check_alike(const char* name, const char* what, const Arrays& before, const Arrays& now,
                 int extra_axes, bool same_dtype);

/// Checks the carry that a step returned, and gives its weak floats the dtypes that they replace.
/// The first step may promote it, as it does one that starts as a Python number.
void accept_carry(const char* name, const Arrays& before, Arrays& now, bool is_first);

/// A condition as a new 0-d bool.
Array as_condition(const char* name, const Operand& condition);

}  // namespace jiffy
