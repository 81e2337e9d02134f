// A loop with a carry. It is made of ordinary ops, so every transform goes through it.
#include <algorithm>

#include "core/thread_state.h"
#include "jiffy/transforms.h"
#include "ops/api.h"

namespace jiffy {
namespace {

int64_t length_of(const Arrays& inputs, std::optional<int64_t> length) {
  for (const Array& x : inputs) {
    if (x.ndim() == 0)
      fail<ValueError>("scan: a 0-d input has no axis to step along. Capture it instead");
    if (length && *length != x.shape()[0]) {
      fail<ValueError>("scan: the length is ", *length, ", but an input has shape ", x.shape());
    }
    length = x.shape()[0];
  }
  if (!length) fail<ValueError>("scan: there are no inputs, so give a length");
  if (*length < 0) fail<ValueError>("scan: the length is negative: ", *length);
  return *length;
}

// `before` may be wider than `now` by a first axis, as stacked outputs are.
void check_alike(const char* what, const Arrays& before, const Arrays& now, int extra_axes,
                 bool same_dtype) {
  if (before.size() != now.size()) {
    fail<ValueError>("scan: the ", what, " had ", before.size(), " arrays, and now has ",
                     now.size());
  }
  for (size_t i = 0; i < now.size(); ++i) {
    const Dims shape = before[i].shape().slice(extra_axes, before[i].ndim());
    if (shape == now[i].shape() && (!same_dtype || before[i].dtype() == now[i].dtype())) continue;
    fail<TypeError>("scan: the ", what, " must keep its shapes and dtypes, but went from ", shape,
                    " ", before[i].dtype(), " to ", now[i].shape(), " ", now[i].dtype(),
                    ". Start from a carry of the final shape and dtype");
  }
}

// Keeps a step that is taken only for its shapes from writing to anything older than itself.
class Rehearsal final : public Observer {
 public:
  Rehearsal() : outer_(set_observer(this)) {}
  ~Rehearsal() { set_observer(outer_); }
  Rehearsal(const Rehearsal&) = delete;
  Rehearsal& operator=(const Rehearsal&) = delete;

  void starting(const Call& call, const Array& out, bool in_place) override {
    if (in_place && (storage_of(out).epoch < start_ || storage_of(out).foreign != nullptr)) {
      fail<TransformError>(
          "scan: with length 0 the function runs once on zeros, to find its outputs' shapes, and "
          "so may not write to an array made before. Skip the call, or put the array in the carry");
    }
    if (outer_ != nullptr) outer_->starting(call, out, in_place);
  }
  void finished() override {
    if (outer_ != nullptr) outer_->finished();
  }
  void made(const Array& storage) override {
    if (outer_ != nullptr) outer_->made(storage);
  }
  void refuse(std::string reason) override {
    if (outer_ != nullptr) outer_->refuse(std::move(reason));
  }
  uint64_t level() const override { return outer_ != nullptr ? outer_->level() : 0; }

 private:
  Observer* outer_;
  uint64_t start_ = ++current_epoch;
};

Arrays room_for(const Arrays& outputs, int64_t length) {
  Arrays stacked;
  for (const Array& y : outputs)
    stacked.push_back(empty(concatenated({length}, y.shape()), y.dtype()));
  return stacked;
}

}  // namespace

ScanResult scan(const std::function<ScanResult(const Arrays& carry, const Arrays& x)>& step,
                Arrays carry, const Arrays& inputs, ScanOptions options) {
  const int64_t length = length_of(inputs, options.length);
  Arrays slices(inputs.size());
  if (length == 0) {  // Only a step can tell the outputs' shapes, so take one on dummies.
    const Rehearsal rehearsal;
    for (size_t i = 0; i < inputs.size(); ++i) {
      slices[i] = zeros(inputs[i].shape().slice(1, inputs[i].ndim()), inputs[i].dtype());
    }
    Arrays spare = carry;
    for (Array& x : spare) x = copy(x);
    const ScanResult result = step(spare, slices);
    // The carry is promoted as by a first step, so that its dtype does not depend on the length.
    for (size_t i = 0; i < std::min(carry.size(), result.carry.size()); ++i)
      carry[i] = astype(carry[i], promote_types(carry[i].dtype(), result.carry[i].dtype()), false);
    return {std::move(carry), room_for(result.outputs, 0)};
  }
  Arrays stacked;
  bool promoted = false;
  for (int64_t taken = 0; taken < length; ++taken) {
    const int64_t position = options.reverse ? length - 1 - taken : taken;
    for (size_t i = 0; i < inputs.size(); ++i) slices[i] = index(inputs[i], {position});
    ScanResult result = step(carry, slices);
    // The first step may promote the carry, as it does one that starts as a Python number.
    check_alike("carry", carry, result.carry, 0, taken > 0);
    promoted |= !std::ranges::equal(carry, result.carry, {}, &Array::dtype, &Array::dtype);
    carry = std::move(result.carry);
    if (taken == 0) stacked = room_for(result.outputs, length);
    // The first outputs may be made of the carry as it was before that.
    for (size_t i = 0;
         promoted && taken == 1 && i < std::min(stacked.size(), result.outputs.size()); ++i) {
      stacked[i] =
          astype(stacked[i], promote_types(stacked[i].dtype(), result.outputs[i].dtype()), false);
    }
    check_alike("output", stacked, result.outputs, 1, true);
    // Copied now, since a later step may write to them.
    for (size_t i = 0; i < stacked.size(); ++i) assign(stacked[i], {position}, result.outputs[i]);
  }
  return {std::move(carry), std::move(stacked)};
}

}  // namespace jiffy
