// A loop with a carry, along the first axis of some arrays.
#include <algorithm>
#include <forward_list>

#include "core/transform.h"
#include "core/write_watcher.h"
#include "ops/all.h"
#include "ops/creation.h"
#include "ops/indexing/gather.h"
#include "primitives/indexing.h"
#include "transforms/loops.h"

namespace jiffy {
namespace {

int64_t length_of(const Arrays& inputs, std::optional<int64_t> length) {
  for (const Array& x : inputs) {
    if (x.ndim() == 0)
      fail<ValueError>(
          "scan: a 0-d input has no axis to step along. Capture it instead, give a number of steps "
          "as the length, or make an array of a list");
    if (length && *length != x.shape()[0]) {
      fail<ValueError>("scan: the length is ", *length, ", but an input has shape ", x.shape());
    }
    length = x.shape()[0];
  }
  if (!length) fail<ValueError>("scan: there are no inputs, so give a length");
  if (*length < 0) fail<ValueError>("scan: the length is negative: ", *length);
  return *length;
}

// A first output may be a number on the host, such as the carry that the loop started from.
Arrays room_for(const ScanResult& first, const Arrays& inputs, int64_t length) {
  Device of_loop = Device::host;
  for (const Arrays* arrays : {&inputs, &first.carry}) {
    for (const Array& x : *arrays) of_loop = is_on_host(x) ? of_loop : device_of(x);
  }
  Arrays stacked;
  for (const Array& y : first.outputs) {
    stacked.push_back(empty(concatenated({length}, y.shape()), y.dtype(),
                            is_host_scalar(y) ? of_loop : device_of(y)));
  }
  return stacked;
}

class WriteWatch final : public Watcher {
 public:
  explicit WriteWatch(const Array& x) : Watcher(x) { start_watching(); }
  ~WriteWatch() { stop_watching(); }

  bool has_seen_write = false;

 private:
  bool before_change(const Array* target) override {
    has_seen_write |= target != nullptr;
    return target == nullptr;
  }
};

// A staged step is given copies of its entries. A plain one is given views, where those are laid
// out as copies are and have no derivative. A write to a copy is passed on when the step ends.
class Entries {
 public:
  Entries(const Arrays& inputs, const Index& position) : position_(position) {
    for (const Array& input : inputs) {
      const bool is_viewed = input.ndim() > 1 && !is_traced(input) && has_dense_entries(input);
      Array x = index(input, {position});
      if (std::holds_alternative<Array>(position) && is_viewed) {
        shared_.emplace_front(input);
        shared_.emplace_front(x);
      } else if (input.ndim() > 1 && !is_viewed) {
        if (&storage_of(x) == &storage_of(input)) x = copy(x);
        copies_.emplace_front(std::piecewise_construct, std::tie(x), std::tuple(&input));
      }
      arrays.push_back(std::move(x));
    }
  }

  void pass_on_writes() const {
    if (std::ranges::any_of(shared_, &WriteWatch::has_seen_write)) {
      thread_state.dry_run->abandon("it writes to an array that it steps along");
    }
    for (const auto& [watch, input] : copies_) {
      if (watch.has_seen_write) assign(*input, {position_}, watch.watched());
    }
  }

  Arrays arrays;

 private:
  static bool has_dense_entries(const Array& x) {
    int64_t step = 1;
    for (int axis = x.ndim() - 1; axis > 0; step *= x.shape()[axis--]) {
      if (x.shape()[axis] > 1 && x.strides()[axis] != step) return false;
    }
    return true;
  }

  const Index& position_;
  std::forward_list<std::pair<WriteWatch, const Array*>> copies_;
  std::forward_list<WriteWatch> shared_;  // which a plain step would see as one
};

// Only a step can tell the outputs' shapes, so it takes one on dummies.
ScanResult scan_nothing(const FormedScanStep& step, Arrays carry, std::string& form,
                        const Arrays& inputs) {
  WriteBarrier write_barrier(
      "with length 0 scan runs the function once on zeros, to find its outputs' shapes, and so "
      "it may not write to an array made before. Skip the call, or put the array in the carry",
      nullptr);
  Arrays entries;
  for (const Array& x : inputs) {
    entries.push_back(zeros(x.shape().slice(1, x.ndim()), x.dtype(), device_of(x)));
  }
  Arrays spare = carry;
  for (Array& x : spare) x = copy(x);
  const ScanResult result = step(spare, entries, form);
  write_barrier.rewind();
  // The carry is promoted as by a first step, so that its dtype does not depend on the length.
  for (size_t i = 0; i < std::min(carry.size(), result.carry.size()); ++i)
    carry[i] = astype(carry[i], promote_types(carry[i].dtype(), result.carry[i].dtype()), false);
  return {std::move(carry), room_for(result, inputs, 0)};
}

}  // namespace

ScanResult scan(const FormedScanStep& step, Arrays carry, std::string& form, const Arrays& inputs,
                ScanOptions options) {
  const int64_t length = length_of(inputs, options.length);
  if (length == 0) return scan_nothing(step, std::move(carry), form, inputs);
  note_control_flow();
  Arrays stacked;
  int64_t taken = 0;  // by plain steps
  bool promoted = false;
  const auto take_step = [&](const Carry& now, const Index& position) {
    const bool is_staged = std::holds_alternative<Array>(position);
    const Entries entries(inputs, position);
    Carry next{{}, now.form};
    ScanResult result = step(now.arrays, entries.arrays, next.form);
    entries.pass_on_writes();
    accept_carry("scan", now.arrays, result.carry, taken == 0);
    if (taken == 0) {
      promoted =
          !std::ranges::equal(now.arrays, result.carry, identical, &Array::dtype, &Array::dtype);
      stacked = room_for(result, inputs, length);
    }
    // The first outputs may be made of the carry as it was before it was promoted.
    for (size_t i = 0; i < std::min(stacked.size(), result.outputs.size()); ++i) {
      const DType before = stacked[i].dtype();
      const DType wider = promote_types(before, result.outputs[i].dtype());
      const bool follows =
          (promoted && taken == 1) || (is_weak(before) && fits(before, result.outputs[i].dtype()));
      if (!follows || identical(before, wider)) continue;
      if (is_staged) thread_state.dry_run->postpone();
      stacked[i] = astype(stacked[i], wider);
    }
    check_alike("scan", "output", stacked, result.outputs, 1, true);
    // Copied now, since a later step may write to them.
    for (size_t i = 0; i < stacked.size(); ++i) {
      if (is_staged) {
        write_through(primitives::stack_p, stacked[i], {{std::get<Array>(position)}, 0, 1},
                      result.outputs[i]);
      } else {
        assign(stacked[i], {position}, result.outputs[i]);
      }
    }
    if (!is_staged) ++taken;
    next.arrays = std::move(result.carry);
    return next;
  };
  const Positions positions{options.reverse ? length - 1 : 0, length, options.reverse ? -1 : 1};
  Carry last =
      count_through("scan", positions, {std::move(carry), form}, take_step, options.unroll);
  form = std::move(last.form);
  return {std::move(last.arrays), std::move(stacked)};
}

ScanResult scan(const std::function<ScanResult(const Arrays& carry, const Arrays& x)>& step,
                Arrays carry, const Arrays& inputs, ScanOptions options) {
  std::string form;
  return scan([&](const Arrays& now, const Arrays& x, std::string&) { return step(now, x); },
              std::move(carry), form, inputs, options);
}

}  // namespace jiffy
