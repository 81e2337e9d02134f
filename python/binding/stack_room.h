// Keeps recursion through transforms from overflowing the machine's stack.
#pragma once

namespace jiffy::python {

/// Raises RecursionError if little of this thread's stack is left. Python's own limit counts calls,
/// and a call through a transform takes many times the room of one of Python's.
void check_stack_room();

}  // namespace jiffy::python
