// Code that only some rows of a vmap take: a branch, or a step of a loop that others have left.
//
// Every op still runs for all the rows, so that shapes stay the same. The idle rows compute
// nonsense, which is kept from doing harm:
//
//   - a write to an older array leaves their part as it was;
//   - an op that can fail is given an active row's operands in place of theirs;
//   - where a derivative is taken outside the vmap, so is every op, since zero times NaN is not
//   zero.
#pragma once

#include <functional>

#include "jiffy/array.h"

namespace jiffy {

// A condition is a 0-d bool, which is a tracer if it differs between rows.

/// As a plain array.
Array in_any_row(const Array& condition);

bool has_no_rows(const Array& condition);

/// One that differs between rows, made false in those that are idle now.
Array among_active_rows(const Array& condition);

/// Runs `code` for the rows where `active` holds, of which there must be one. What it makes holds
/// nonsense in the other rows.
void run_for_rows(const Array& active, const std::function<void()>& code);

}  // namespace jiffy
