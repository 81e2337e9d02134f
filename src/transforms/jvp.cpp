#include "transforms/jvp.h"

#include <algorithm>

#include "jiffy/transforms.h"
#include "ops/all.h"
#include "ops/creation.h"

namespace jiffy {
namespace {

struct Doubt {
  Array has_gaps;
  const Primitive* requirement;
};

class CallPrimals final : public Primals {
 public:
  CallPrimals(const Call& call, Outputs results, std::vector<Doubt>& doubts)
      : call_(call), results_(results), doubts_(doubts) {}

  const Params& params() const override { return call_.params; }
  int input_count() const override { return call_.inputs.size(); }
  Dims input_shape(int i) const override { return call_.inputs[i].shape(); }
  const Array& input(int i) const override { return call_.inputs[i]; }
  const Array& result(int j) const override { return results_[j]; }

  void doubt(const Array& has_gaps, const Primitive& requirement) const override {
    if (is_dry()) thread_state.dry_run->abandon("jvp goes through a decomposition in it");
    const auto same = std::ranges::find(doubts_, &requirement, &Doubt::requirement);
    if (same == doubts_.end()) return doubts_.push_back({has_gaps, &requirement});
    same->has_gaps = same->has_gaps | has_gaps;
  }

 private:
  const Call& call_;
  Outputs results_;
  std::vector<Doubt>& doubts_;
};

}  // namespace

// Carries a tangent beside each storage's value, and does to it what each op does to the value.
class JvpScope::Pusher final : public Transform {
 public:
  Pusher() : Transform("jvp") {}

  std::unique_ptr<Trace> new_trace(Array value, Array tangent,
                                   Trace::Role role = Trace::Role::result) {
    auto trace = std::make_unique<Trace>(*this, std::move(value), role);
    trace->tangent = std::move(tangent);
    return trace;
  }

  Array tangent_of(const Array& x) const {
    return owns(x) ? matching_part(trace_of(x)->tangent, x) : Array();
  }

  void settle_doubts(const Array& tangent) const {
    for (const auto& [has_gaps, requirement] : doubts_) {
      const Array holds = ~(has_gaps & any(isnan(tangent)));
      jiffy::apply({*requirement, {&holds}, bool_, {}});
    }
  }

  Array apply(const Call& call) override {
    const Unwrapped outer(*this, call);
    Array value = jiffy::apply(outer.call());
    if (!outer.is_differentiated() || !is_inexact(value.dtype())) return value;
    Array tangent = push_forward(call, outer, value);
    return traced(std::move(value), std::move(tangent));
  }

  Results apply_all(const Call& call) override {
    const Unwrapped outer(*this, call);
    Results values = jiffy::apply_all(outer.call());
    if (!outer.is_differentiated()) return values;
    Results tangents = push_forward_all(call, outer, values);
    for (int j = 0; j < values.size(); ++j) {
      if (!is_inexact(values[j].dtype()) || !call.primitive.has_derivative(call.params, j))
        continue;
      values[j] = traced(std::move(values[j]), std::move(tangents[j]));
    }
    return values;
  }

  void apply_in_place(const Call& call, const Array& target) override {
    if (!owns(target) && is_inexact(target.dtype())) {
      adopt(*this, call.primitive.name, target,
            [this](const Array& old) { return new_trace(copy(old), zeros_like(old)); });
    }
    const Unwrapped outer(*this, call);
    if (!owns(target)) return jiffy::apply_in_place(outer.call(), target);
    if (trace_of(target)->role == Trace::Role::argument) refuse_write_to_argument(name);
    jiffy::apply_in_place(outer.call(), unwrap(target));
    // Every op that writes is linear in the old contents and the values together.
    const Tangents tangents = linear_inputs(call, outer);
    jiffy::apply_in_place(call.with(Inputs::list_of(tangents)), tangent_of(target));
  }

  Arrays apply_custom(const CustomVjp& /*custom*/, const Arrays& /*inputs*/) override {
    fail<TransformError>(
        "jvp: a custom_vjp function has only a reverse-mode rule. Use vjp, grad, jacobian or "
        "hessian");
  }

  Results parts_of(const Array& tracer) const override {
    return {unwrap(tracer), tangent_of(tracer)};
  }

  Array from_parts(Results parts) override {
    return make_tracer(new_trace(std::move(parts[0]), std::move(parts[1])));
  }

  // Adding -0 changes nothing.
  Array spread(const Array& x) override {
    if (!is_inexact(x.dtype()) || pervades(x)) return x;
    const Array nothing = -zeros({}, x.dtype());
    return x + from_parts({nothing, copy(nothing)});
  }

 private:
  using Tangents = detail::SmallVector<Array, 6>;

  // The inputs on which a linear op gives its own tangent.
  Tangents linear_inputs(const Call& call, const Unwrapped& outer) const {
    Tangents inputs;
    for (int i = 0; i < call.inputs.size(); ++i) {
      const Array& x = call.inputs[i];
      inputs.push_back(!call.primitive.differentiable(i) ? outer.inputs()[i]
                       : owns(x)                         ? tangent_of(x)
                                 : broadcast_to(zeros({}, x.dtype(), device_of(x)), x.shape()));
    }
    return inputs;
  }

  Array push_forward(const Call& call, const Unwrapped& outer, const Array& value) {
    if (call.primitive.is_linear()) {
      const Tangents inputs = linear_inputs(call, outer);
      return jiffy::apply(call.with(Inputs::list_of(inputs)));
    }
    const Call plain = outer.call();
    Array total;
    for (int i = 0; i < call.inputs.size(); ++i) {
      if (!call.primitive.differentiable(i) || !owns(call.inputs[i])) continue;
      Array term = call.primitive.push_forward(CallPrimals(plain, {&value, 1}, doubts_), i,
                                               tangent_of(call.inputs[i]));
      total = total.defined() ? total + term : std::move(term);
    }
    return total;
  }

  Results push_forward_all(const Call& call, const Unwrapped& outer, Outputs values) {
    if (call.primitive.is_linear()) {
      const Tangents inputs = linear_inputs(call, outer);
      return jiffy::apply_all(call.with(Inputs::list_of(inputs)));
    }
    const Call plain = outer.call();
    Results totals;
    totals.pad_to(static_cast<int>(values.size()), Array());
    for (int i = 0; i < call.inputs.size(); ++i) {
      if (!call.primitive.differentiable(i) || !owns(call.inputs[i])) continue;
      Results terms = call.primitive.push_forward_all(CallPrimals(plain, values, doubts_), i,
                                                      tangent_of(call.inputs[i]));
      for (int j = 0; j < terms.size(); ++j) {
        if (!terms[j].defined()) continue;
        totals[j] = totals[j].defined() ? totals[j] + terms[j] : std::move(terms[j]);
      }
    }
    return totals;
  }

  // The tangent must be the storage's own, since a later write will change it.
  Array traced(Array value, Array tangent) {
    if (!tangent.defined()) tangent = zeros_like(value);
    if (tangent.size() == value.size() && tangent.shape() != value.shape()) {
      tangent = reshape(tangent, value.shape());
    }
    if (!identical(tangent.dtype(), value.dtype()) || tangent.shape() != value.shape() ||
        device_of(tangent) != device_of(value) || !is_exclusive(tangent)) {
      tangent = full_like(value, tangent);
    }
    return make_tracer(new_trace(std::move(value), std::move(tangent)));
  }

  std::vector<Doubt> doubts_;
};

JvpScope::JvpScope() : arguments_("jvp") {}
JvpScope::~JvpScope() = default;

Array JvpScope::add_argument(const Array& primal, const Array& tangent) {
  if (tangent.shape() != primal.shape()) {
    fail<ValueError>("jvp: a primal has shape ", primal.shape(), ", but its tangent has shape ",
                     tangent.shape());
  }
  Array value = arguments_.hold(primal);
  if (is_complex(tangent.dtype()) && !is_complex(primal.dtype())) {
    fail<TypeError>("jvp: a primal has dtype ", primal.dtype(), ", but its tangent is complex");
  }
  // A differentiated argument cannot change, and copying it through each of several nested
  // transforms would double the work at every level.
  const bool is_settled = tangent.block() == primal.block() && tangent.block() == value.block() &&
                          is_traced(tangent) && trace_of(tangent)->role == Trace::Role::argument;
  Array own = is_settled ? tangent : astype(tangent, primal.dtype());
  return make_tracer(pusher_->new_trace(std::move(value), std::move(own), Trace::Role::argument));
}

Array JvpScope::value_of(const Array& result) const {
  check_usable("jvp", result);
  return pusher_->owns(result) ? pusher_->unwrap(result) : result;
}

Array JvpScope::tangent_of(const Array& result) const {
  if (!pusher_->owns(result)) return zeros_like(result);
  Array tangent = pusher_->tangent_of(result);
  pusher_->settle_doubts(tangent);
  return tangent;
}

JvpResult jvp(const Function& function, const Arrays& primals, const Arrays& tangents) {
  if (primals.size() != tangents.size()) {
    fail<ValueError>("jvp: there are ", primals.size(), " primals, but ", tangents.size(),
                     " tangents");
  }
  JvpScope scope;
  Arrays tracers = primals;
  for (size_t i = 0; i < primals.size(); ++i)
    tracers[i] = scope.add_argument(primals[i], tangents[i]);
  JvpResult result;
  for (const Array& output : function(tracers)) {
    result.outputs.push_back(scope.value_of(output));
    result.tangents.push_back(scope.tangent_of(output));
  }
  return result;
}

}  // namespace jiffy
