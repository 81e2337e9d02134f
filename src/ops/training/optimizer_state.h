// All that an optimiser keeps, and the rules for making, changing and loading it. The classes of
// C++ and of Python add only which parameters there are, and what they are called.
#pragma once

#include <array>
#include <span>
#include <string_view>

#include "primitives/update.h"

namespace jiffy::optim {

using primitives::option_count;
using primitives::part_count;
using primitives::PartSet;

/// An algorithm.
struct Method {
  struct Option {
    const char* name;
    enum Range : uint8_t { finite, below_one, up_to_one } range = finite;  // and at least 0
  };

  /// "SGD", "RMSprop", "Adam" or "AdamW".
  static const Method& named(std::string_view name);

  /// PyTorch's name for a `Part`, where it has one.
  const char* name_of_part(int part) const;

  /// The option with this name, or -1.
  int position_of(std::string_view option) const;

  // Each throws if it fails.
  void check_option(int position, double value) const;
  void check_options(std::span<const double, option_count> values) const;
  void check_parameter(const Array& parameter) const;

  const char* name;
  const primitives::Update& update;
  std::array<Option, option_count> options;
};

/// What is kept for one parameter, by `primitives::Part`. A part that is not needed is no array.
using ParameterState = std::array<Array, part_count>;

/// Whether it differs from the state before the first update. It reads elements.
bool has_started(const ParameterState& state);

/// The settings that decide which parts a method needs.
struct Variant {
  bool operator==(const Variant& other) const = default;

  bool is_centered;
  bool has_momentum;  // now, or at any time before
};

/// The options and the count of steps, and through them the parameters' states. Copies share the
/// arrays. Only `variant` ever changes other than in place, and all states must then be `fitted`
/// again.
class OptimizerState {
 public:
  /// A new one, on the host.
  OptimizerState(const Method& method, std::span<const double, option_count> options,
                 bool is_centered);

  /// One with the arrays of an earlier one.
  OptimizerState(const Method& method, Variant variant, Array options, Array steps);

  /// With its arrays on the parameter's device, where a step needs no transfer.
  OptimizerState beside(const Array& parameter) const;

  const Method& method() const { return *method_; }
  Variant variant() const { return variant_; }
  const Array& options() const { return options_; }
  const Array& steps() const { return steps_; }  // int64, 0-d

  /// A 0-d view.
  Array option(int position) const;

  /// It checks a number, but reads no array, so that a compiled step may set an option.
  void set_option(int position, const Operand& value);

  /// `state` with just the parts that `parameter` needs, in the dtype that it needs and on its
  /// device. State of another shape starts anew.
  ParameterState fitted(const Array& parameter, ParameterState state = {}) const;

  /// Throws unless the gradients can update the parameters.
  void check_step(std::span<const Array> parameters, std::span<const Array> gradients) const;

  /// Checks everything, and only then changes anything. A parameter whose gradient is unused is
  /// left alone, and so is its state.
  void step(std::span<const Array> parameters, std::span<const Array> gradients,
            std::span<const ParameterState> states) const;

  // Loading a stored state takes three stages, and only the caller writes to any array.

  /// First, for the parts that any parameter has in the stored state.
  void start_load(const PartSet& stored);

  struct Load {
    ParameterState state;
    ParameterState targets;  // what the stored state must give. The rest of `state` is to be zeros.
  };

  /// Then for each parameter, with the parts that it has there.
  Load prepare_load(const Array& parameter, ParameterState state, PartSet stored) const;

  /// Last, once the options have been overwritten.
  void finish_load();

 private:
  PartSet needed_parts(Variant variant, const Array& parameter) const;
  void check_parts(const Array& parameter, const ParameterState& state) const;

  const Method* method_;
  Variant variant_;
  Array options_;
  Array steps_;
};

}  // namespace jiffy::optim
