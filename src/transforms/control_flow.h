// Running loops and branches: plainly, or staged where `compile` asks for that (core/control.h).
//
// Both ways must give the same bits and leave the same arrays sharing memory. So whatever staging
// has to do to an array, such as copying it, the plain way does too.
#pragma once

#include "core/control.h"
#include "jiffy/indexing.h"
#include "jiffy/transforms.h"

namespace jiffy {

/// What one step of a loop hands to the next.
struct Carry {
  Arrays arrays;

  /// Whatever else the front needs to make its own objects of them. A loop is staged from a step
  /// that changes neither this nor the arrays' types.
  std::string form = {};
};

using Step = std::function<Carry(const Carry&)>;

/// The position is an int64, or when staged a 0-d array.
using CountedStep = std::function<Carry(const Carry&, const Index& position)>;

struct Positions {
  int64_t first;
  int64_t count;
  int64_t stride;
};

/// Takes a step at each position. This and the next two return arrays that are `settled`.
Carry count_through(const char* name, Positions positions, Carry carry, const CountedStep& step,
                    bool unroll = false);

using Finish = std::function<Arrays(Arrays last)>;

/// Takes steps while the carry's first array, a plain 0-d bool, is true. The results are what
/// `finish` makes of the last carry, whose types must not depend on the number of steps.
Arrays repeat(const char* name, Carry carry, const Step& step, const Finish& finish);

/// The same for a step that is known to keep the carry's types, and to return new arrays.
Arrays repeat_steadily(const char* name, Carry carry, const Step& step);

/// Runs the body that a plain 0-d bool or int64 names. A null one gives nothing, or when staged
/// zeros.
Arrays choose(const char* name, const Array& selector, const std::vector<Control::Body>& bodies);

/// Copies each array that is not new since `start`, dense and alone in its storage, unless it is
/// the very one that has its place in `kept`.
Arrays settled(Arrays arrays, uint64_t start, const Arrays& kept = {});

/// Whether an array's elements are those of its storage, in order.
bool is_dense(const Array& x);

bool is_same_array(const Array& a, const Array& b);

/// Tells the running transforms. Each loop and branch starts with it.
void note_control_flow();

/// `x`, spread over the running transforms that are `wanted`.
Array spread(Array x, const std::function<bool(const Transform&)>& wanted);

/// For results that a plain choice decides. Whether one has rows must not depend on the choice,
/// since that can change the last bits of later ops.
Arrays spread_over_rows(Arrays arrays);

/// For results that each row's own choice decides.
Arrays spread_over_all(Arrays arrays);

}  // namespace jiffy
