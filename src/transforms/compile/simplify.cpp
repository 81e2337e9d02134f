// Passes over a listing that remove work without changing a bit of any result.
#include <algorithm>
#include <map>

#include "core/elements.h"
#include "primitives/copy.h"
#include "transforms/compile/listing.h"

namespace jiffy::compiler {
namespace {

using Kind = Buffer::Kind;

// When each buffer is changed and read.
struct Usage {
  explicit Usage(const Listing& listing)
      : updates(listing.buffers.size()),
        last_use(listing.buffers.size(), -1),
        is_returned(listing.buffers.size()) {
    for (int i = 0; i < std::ssize(listing.instructions); ++i) {
      const Instruction& instruction = listing.instructions[i];
      instruction.for_each_update([&](int buffer) { updates[buffer].push_back(i); });
      for (const Place& input : instruction.inputs) last_use[input.buffer] = i;
    }
    for (const Output& output : listing.outputs) is_returned[output.place.buffer] = true;
  }

  // Whether it keeps its first value, and nobody outside sees it.
  bool is_private_value(int buffer) const {
    return updates[buffer].empty() && !is_returned[buffer];
  }

  // How many times it is changed before instruction `position`.
  int64_t version(int buffer, int position) const {
    return std::ranges::lower_bound(updates[buffer], position) - updates[buffer].begin();
  }

  std::vector<std::vector<int>> updates;
  std::vector<int> last_use;
  std::vector<bool> is_returned;
};

// A constant that is changed or returned becomes a temporary, copied afresh at each call.
void copy_mutable_constants(Listing& listing) {
  const Usage usage(listing);
  std::vector<Instruction> instructions;
  const auto prepare = [&](int number, bool is_backward) {
    if (number >= std::ssize(usage.updates)) return;
    if (listing.buffers[number].kind != Kind::constant || usage.is_private_value(number)) return;
    const Buffer original = listing.buffers[number];
    listing.buffers[number] = {Kind::temporary, original.dtype, original.shape, {}};
    listing.buffers.push_back(original);
    const auto whole = [&](int buffer) {
      return Place{buffer, 0, original.shape, contiguous_strides(original.shape)};
    };
    instructions.push_back({&primitives::copy_p,
                            {whole(static_cast<int>(listing.buffers.size()) - 1)},
                            whole(number),
                            {},
                            false,
                            is_backward});
  };
  for (Instruction& instruction : listing.instructions) {
    for (const Place& input : instruction.inputs) prepare(input.buffer, instruction.is_backward);
    prepare(instruction.out.buffer, instruction.is_backward);
    instructions.push_back(std::move(instruction));
  }
  for (const Output& output : listing.outputs) prepare(output.place.buffer, false);
  listing.instructions = std::move(instructions);
}

// Finds results that are known already: constants, plain copies, and repeats of earlier work.
class Forwarder {
 public:
  explicit Forwarder(Listing& listing) : listing_(listing), usage_(listing) {
    for (int i = 0; i < std::ssize(listing.buffers); ++i) {
      homes_.push_back({i, 0});
      if (listing.buffers[i].kind == Kind::constant) share_constant(i);
    }
  }

  void run() {
    std::vector<Instruction> kept;
    for (int i = 0; i < std::ssize(listing_.instructions); ++i) {
      Instruction& instruction = listing_.instructions[i];
      for (Place& input : instruction.inputs) {
        input.offset += homes_[input.buffer].offset;
        input.buffer = homes_[input.buffer].buffer;
      }
      bool is_pure = instruction.further_results.empty();
      instruction.for_each_update([&](int) { is_pure = false; });
      const bool is_known =
          is_pure && usage_.is_private_value(instruction.out.buffer) &&
          (fold(instruction) || skip_copy(instruction, i) || reuse(instruction, i));
      if (!is_known) kept.push_back(std::move(instruction));
    }
    listing_.instructions = std::move(kept);
  }

 private:
  struct Home {
    int buffer;
    int64_t offset;
  };

  // Equal small constants become one, so that the ops that use them can be seen to repeat.
  void share_constant(int number) {
    const Buffer& buffer = listing_.buffers[number];
    if (buffer.bytes() > 4096) return;
    std::string key(elements_of<const char>(buffer.array), buffer.bytes());
    key += static_cast<char>(buffer.dtype);
    homes_[number].buffer = constants_.try_emplace(std::move(key), number).first->second;
  }

  bool fold(const Instruction& instruction) {
    Buffer& result = listing_.buffers[instruction.out.buffer];
    const auto is_constant = [&](const Place& x) {
      return listing_.buffers[x.buffer].kind == Kind::constant;
    };
    if (!result.array.defined() || !std::ranges::all_of(instruction.inputs, is_constant))
      return false;
    result.kind = Kind::constant;
    share_constant(instruction.out.buffer);
    return true;
  }

  bool skip_copy(const Instruction& instruction, int position) {
    if (instruction.op->kind != PrimitiveKind::copy) return false;
    const Place& from = instruction.inputs[0];
    const Place& to = instruction.out;
    const int last_use = std::max(position, usage_.last_use[to.buffer]);
    if (!from.is_contiguous() || from.size() != to.size() ||
        !identical(listing_.buffers[from.buffer].dtype, listing_.buffers[to.buffer].dtype) ||
        usage_.version(from.buffer, position) != usage_.version(from.buffer, last_use + 1)) {
      return false;
    }
    homes_[to.buffer] = {from.buffer, from.offset};
    return true;
  }

  bool reuse(const Instruction& instruction, int position) {
    std::vector<int64_t> key(instruction.params.words().begin(), instruction.params.words().end());
    const auto add_dims = [&](Dims dims) {
      key.push_back(dims.size());
      key.insert(key.end(), dims.begin(), dims.end());
    };
    add_dims({reinterpret_cast<int64_t>(instruction.op),
              detail::code_of(listing_.buffers[instruction.out.buffer].dtype)});
    add_dims(instruction.out.shape);
    for (const Place& input : instruction.inputs) {
      add_dims({input.buffer, usage_.version(input.buffer, position), input.offset});
      add_dims(input.shape);
      add_dims(input.strides);
    }
    const auto [first, is_new] = results_.try_emplace(std::move(key), instruction.out.buffer);
    homes_[instruction.out.buffer].buffer = first->second;
    return !is_new;
  }

  Listing& listing_;
  const Usage usage_;
  std::vector<Home> homes_;  // where each buffer's elements are really found
  std::map<std::string, int> constants_;
  std::map<std::vector<int64_t>, int> results_;
};

void remove_dead_work(Listing& listing) {
  std::vector<bool> is_live(listing.buffers.size());
  for (size_t i = 0; i < is_live.size(); ++i) is_live[i] = listing.buffers[i].is_external();
  for (const Output& output : listing.outputs) is_live[output.place.buffer] = true;
  std::vector<Instruction> kept;
  for (auto at = listing.instructions.rbegin(); at != listing.instructions.rend(); ++at) {
    bool matters =
        at->op->may_fail(listing.buffers[at->out.buffer].dtype) || is_live[at->out.buffer];
    at->for_each_update([&](int buffer) { matters = matters || is_live[buffer]; });
    for (const Place& result : at->further_results) matters = matters || is_live[result.buffer];
    if (!matters) continue;
    is_live[at->out.buffer] = true;
    for (const Place& input : at->inputs) is_live[input.buffer] = true;
    kept.push_back(std::move(*at));
  }
  listing.instructions.assign(std::make_move_iterator(kept.rbegin()),
                              std::make_move_iterator(kept.rend()));
  for (size_t i = 0; i < is_live.size(); ++i) {
    if (!is_live[i] || listing.buffers[i].kind == Kind::temporary)
      listing.buffers[i].array = Array();
  }
}

}  // namespace

void simplify(Listing& listing) {
  copy_mutable_constants(listing);
  Forwarder(listing).run();
  remove_dead_work(listing);
}

}  // namespace jiffy::compiler
