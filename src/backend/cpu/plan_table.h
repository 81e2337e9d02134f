// How the CPU's plans are written, and found.
//
// A file in plans/ has a class for each of its families, with
//
//   For            the family;
//   a constructor  optional: from the call and its output, whatever does not depend on addresses;
//   run            which computes. It is static if there is no constructor;
//   work           optional and static: `Backend::work`, by default the size of the largest array.
//
// Each takes a `CallOf<For>`, and the one output as an `Array`, or several as `Outputs`. A plan
// may also have `prepare_for_replay()`, for set-up that pays only if it is run many times.
#pragma once

#include <algorithm>
#include <array>

#include "core/backend.h"
#include "core/element_access.h"
#include "primitives/catalogue.h"

namespace jiffy::cpu {

/// A call, with its family's types.
template <class Family>
struct CallOf {
  explicit CallOf(const Call& call)
      : primitive(static_cast<const Family&>(call.primitive)),
        inputs(call.inputs),
        params(Family::params_of(call)) {}

  const Family& primitive;
  Inputs inputs;
  typename Family::FamilyParams params;
};

int64_t largest_size(Inputs inputs, Outputs outputs);

class PlanTable {
 public:
  struct Entry {
    void (*run)(const Call&, Outputs);
    std::unique_ptr<Plan> (*prepare)(const Call&, Outputs);
    int64_t (*work)(const Call&, Outputs);
  };

  template <class Typed>
  void add() {
    (*this)[Typed::For::family_kind] = {Erased<Typed>::run_once, Erased<Typed>::prepare,
                                        Erased<Typed>::work};
  }

  Entry& operator[](PrimitiveKind kind) { return entries_[static_cast<size_t>(kind)]; }

 private:
  template <class Typed>
  class Erased final : public Plan {
   public:
    Erased(const Call& call, Outputs outputs) : typed_(make(TypedCall(call), outputs)) {
      if constexpr (requires { &Typed::prepare_for_replay; }) typed_.prepare_for_replay();
    }

    void run(const Call& call, Outputs outputs) const override {
      typed_.run(TypedCall(call), unpack(outputs));
    }

    static void run_once(const Call& call, Outputs outputs) {
      const TypedCall typed(call);
      make(typed, outputs).run(typed, unpack(outputs));
    }

    static std::unique_ptr<Plan> prepare(const Call& call, Outputs outputs) {
      return std::make_unique<Erased>(call, outputs);
    }

    static int64_t work(const Call& call, Outputs outputs) {
      if constexpr (requires { &Typed::work; }) {
        return Typed::work(TypedCall(call), unpack(outputs));
      } else {
        return largest_size(call.inputs, outputs);
      }
    }

   private:
    using TypedCall = CallOf<typename Typed::For>;

    static decltype(auto) unpack(Outputs outputs) {
      if constexpr (requires(const Typed& typed, const TypedCall& call) {
                      typed.run(call, outputs);
                    }) {
        return outputs;
      } else {
        return outputs[0];
      }
    }

    [[gnu::always_inline]] static Typed make(const TypedCall& call, Outputs outputs) {
      if constexpr (std::is_default_constructible_v<Typed>) {
        return Typed();
      } else {
        return Typed(call, unpack(outputs));
      }
    }

    Typed typed_;
  };

  std::array<Entry, static_cast<size_t>(PrimitiveKind::count)> entries_ = {};
};

}  // namespace jiffy::cpu
