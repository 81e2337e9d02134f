#include "transforms/compile/program.h"

#include <algorithm>
#include <map>

#include "core/backend.h"
#include "core/elements.h"
#include "core/gil.h"
#include "core/scratch.h"
#include "core/watcher.h"
#include "ops/training/unused.h"

namespace jiffy::compiler {
namespace {

using Kind = Buffer::Kind;

template <class Visit>
void for_each_buffer(const Instruction& instruction, const Visit& visit) {
  visit(instruction.out.buffer);
  for (const Place& result : instruction.further_results) visit(result.buffer);
  for (const Place& input : instruction.inputs) visit(input.buffer);
}

}  // namespace

Program::Program(Listing listing) : listing_(std::move(listing)) {
  simplify(listing_);
  bases_.resize(listing_.buffers.size());
  std::vector<bool> is_updated(bases_.size());
  is_argument_used_.resize(bases_.size());
  for (int i = 0; i < std::ssize(listing_.instructions); ++i) {
    listing_.instructions[i].for_each_update([&](int buffer) {
      is_updated[buffer] = true;
      first_write_ = std::min(first_write_, i);
    });
    for_each_buffer(listing_.instructions[i],
                    [&](int buffer) { is_argument_used_[buffer] = true; });
  }
  for (int i = 0; i < std::ssize(bases_); ++i) {
    const Buffer& buffer = listing_.buffers[i];
    if (buffer.array.defined()) bases_[i] = bytes_of(buffer.array);
    if (buffer.kind == Kind::captured && buffer.array.defined() && buffer.array.size() > 0) {
      captured_.push_back({address_range(buffer.array), is_updated[i]});
    }
    if (buffer.kind == Kind::argument) is_argument_updated_.push_back(is_updated[i]);
    if (buffer.is_external() && is_updated[i]) updated_.push_back(i);
  }
  std::ranges::sort(captured_, {}, begin_of);
  form_steps();
  plan_memory();
  make_headers();
}

void Program::form_steps() {
  for (int i = 0; i < std::ssize(listing_.instructions); ++i) {
    const Instruction& instruction = listing_.instructions[i];
    if (!steps_.empty() && steps_.back().chain &&
        steps_.back().chain->try_add(listing_, instruction)) {
      ++steps_.back().end;
      continue;
    }
    steps_.push_back({i, i + 1, FusedChain(), {}, {}});
    if (!steps_.back().chain->try_add(listing_, instruction)) steps_.back().chain.reset();
  }
}

// A temporary takes the most recently freed place of its size, which is likely still in cache.
void Program::plan_memory() {
  constexpr int for_good = INT32_MAX;
  std::vector<int> last_use(bases_.size(), -1);
  for (int i = 0; i < std::ssize(listing_.instructions); ++i) {
    for_each_buffer(listing_.instructions[i], [&](int buffer) { last_use[buffer] = i; });
  }
  for (const Output& output : listing_.outputs) {
    const int buffer = output.place.buffer;
    const bool is_new = std::exchange(last_use[buffer], for_good) != for_good;
    if (is_new && listing_.buffers[buffer].kind == Kind::temporary) returned_.push_back(buffer);
  }
  std::ranges::sort(returned_);
  const auto room_for = [&](int buffer) {
    return pool::class_bytes(pool::class_of(listing_.buffers[buffer].bytes()));
  };
  std::map<size_t, std::vector<int64_t>> free_places;
  std::map<int, int64_t> live;
  for (Step& step : steps_) {
    const std::span instructions(listing_.instructions.data() + step.first, step.end - step.first);
    std::vector<int> in_tiles;
    if (step.chain)
      in_tiles = step.chain->finish([&](int buffer) { return last_use[buffer] >= step.end; });
    for (const Instruction& instruction : instructions) {
      for (size_t j = 0; j <= instruction.further_results.size(); ++j) {
        const Place& result = j == 0 ? instruction.out : instruction.further_results[j - 1];
        const int made = result.buffer;
        if (std::ranges::count(in_tiles, made) != 0) continue;
        step.bytes += result.size() * itemsize_of(listing_.buffers[made].dtype);
        if (instruction.in_place || last_use[made] == for_good) continue;
        std::vector<int64_t>& places = free_places[room_for(made)];
        if (places.empty())
          places.push_back(std::exchange(arena_bytes_, arena_bytes_ + room_for(made)));
        arena_places_.emplace_back(made, live[made] = places.back());
        places.pop_back();
      }
    }
    for (const Instruction& instruction : instructions) {
      for_each_buffer(instruction, [&](int buffer) {
        if (last_use[buffer] >= step.end || !live.contains(buffer)) return;
        free_places[room_for(buffer)].push_back(live.extract(buffer).mapped());
      });
    }
  }
}

// An op's `run` takes arrays, so each place gets a header whose address is set before the step. The
// headers of one buffer share a storage, by which an op knows that they may overlap.
void Program::make_headers() {
  std::vector<Array> storages(bases_.size());
  for (Step& step : steps_) {
    if (step.chain) {
      work_ += step.chain->work();
      continue;
    }
    const Instruction& instruction = listing_.instructions[step.first];
    const auto add_header = [&](const Place& place) {
      Array& storage = storages[place.buffer];
      if (!storage.defined())
        storage = Array(new_storage(listing_.buffers[place.buffer].dtype, {}, 0));
      step.arrays.push_back(make_view(storage, 0, place.shape, place.strides));
    };
    std::ranges::for_each(instruction.inputs, add_header);
    add_header(instruction.out);
    std::ranges::for_each(instruction.further_results, add_header);
    step.inputs = Inputs::list_of(std::span(step.arrays).first(instruction.inputs.size()));
    const Outputs outputs = Outputs(step.arrays).subspan(instruction.inputs.size());
    const Array& out = outputs[0];
    const Call call{*instruction.op, step.inputs, out.dtype(), out.shape(), instruction.params};
    work_ += std::min(host_backend.work(call, outputs), work_worth_unlocking);
  }
}

const Array& Program::external(int buffer, std::span<const Array> arguments) const {
  return buffer < std::ssize(arguments) ? arguments[buffer] : listing_.buffers[buffer].array;
}

// One sweep over the arguments and the captured arrays, in the order of their addresses.
bool Program::accepts(std::span<const Array> arguments) const {
  if (updated_.empty()) return true;
  detail::SmallVector<Extent, 16> given;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i].size() > 0 && is_argument_used_[i])
      given.push_back({address_range(arguments[i]), is_argument_updated_[i]});
  }
  std::ranges::sort(given, {}, begin_of);
  uintptr_t end_of_any = 0;
  uintptr_t end_of_updated = 0;
  const Extent* argument = given.begin();
  for (auto held = captured_.begin(); held != captured_.end() || argument != given.end();) {
    const bool takes_held = argument == given.end() ||
                            (held != captured_.end() && begin_of(*held) < begin_of(*argument));
    const auto& [range, is_updated] = takes_held ? *held++ : *argument++;
    if (range.begin < (is_updated ? end_of_any : end_of_updated)) return false;
    end_of_any = std::max(end_of_any, range.end);
    if (is_updated) end_of_updated = std::max(end_of_updated, range.end);
  }
  return true;
}

[[gnu::always_inline]] inline void Program::run_step(const Step& step) const {
  if (step.chain) return step.chain->run(bases_.data());
  const Instruction& instruction = listing_.instructions[step.first];
  const size_t count = instruction.inputs.size();
  for (size_t i = 0; i < step.arrays.size(); ++i) {
    const Place& place = i < count    ? instruction.inputs[i]
                         : i == count ? instruction.out
                                      : instruction.further_results[i - count - 1];
    step.arrays[i].block()->data = bases_[place.buffer] + place.offset * step.arrays[i].itemsize();
  }
  const Outputs outputs = Outputs(step.arrays).subspan(count);
  const Array& out = outputs[0];
  if (std::ranges::none_of(outputs, &Array::size) && !instruction.op->runs_when_empty()) return;
  host_backend.run({*instruction.op, step.inputs, out.dtype(), out.shape(), instruction.params},
                   outputs);
}

// A chain's inputs are those that it does not make itself, and its direction that of most of its
// ops, since a loss and the start of its derivative often fuse.
profiler::Work Program::work_of(const Step& step, std::string& name) const {
  const std::span instructions(listing_.instructions.data() + step.first, step.end - step.first);
  const Place& result = instructions.back().out;
  profiler::Work work{{}, listing_.buffers[result.buffer].dtype, result.shape, {}, step.bytes};
  work.is_backward |=
      2 * std::ranges::count_if(instructions, &Instruction::is_backward) > std::ssize(instructions);
  if (instructions.size() == 1) {
    work.op = instructions[0].op->name;
    for (const Place& input : instructions[0].inputs) work.add_input(input.shape);
    return work;
  }
  name = "fused(";
  detail::SmallVector<int, 64> seen;
  for (const Instruction& instruction : instructions) {
    name.append(instruction.op->name).append(&instruction == &instructions.back() ? ")" : ", ");
    for (const Place& input : instruction.inputs) {
      if (std::ranges::count(seen, input.buffer) != 0) continue;
      seen.push_back(input.buffer);
      work.add_input(input.shape);
    }
    seen.push_back(instruction.out.buffer);
  }
  work.op = name;
  return work;
}

[[gnu::noinline]] void Program::run_steps_profiled(const Step*& step) const {
  std::string name;
  for (; step != steps_.data() + steps_.size(); ++step) {
    profiler::time_kernel([&] { run_step(*step); }, [&] { return work_of(*step, name); });
  }
}

bool Program::try_run(std::span<const Array> arguments, std::vector<Array>& results) {
  for (const int buffer : updated_) before_write("compile", external(buffer, arguments));
  for (size_t i = 0; i < arguments.size(); ++i) bases_[i] = bytes_of(arguments[i]);
  const Scratch arena(arena_bytes_);
  for (const auto& [buffer, offset] : arena_places_)
    bases_[buffer] = arena.as<std::byte>() + offset;
  detail::SmallVector<Array, 8> fresh;
  for (const int buffer : returned_) {
    fresh.push_back(
        allocate("compile", listing_.buffers[buffer].dtype, listing_.buffers[buffer].shape));
    bases_[buffer] = bytes_of(fresh.back());
  }
  const Step* step = steps_.data();
  try {
    const GilScope scope(work_ >= work_worth_unlocking);
    if (is_profiled()) [[unlikely]] {
      run_steps_profiled(step);
    } else {
      for (const Step* end = step + steps_.size(); step != end; ++step) run_step(*step);
    }
  } catch (const Error&) {
    if (step->end > first_write_) throw;
    return false;
  }
  results.reserve(listing_.outputs.size());
  for (const Output& output : listing_.outputs) {
    const int buffer = output.place.buffer;
    const bool is_fresh = listing_.buffers[buffer].kind == Kind::temporary;
    results.push_back(Listing::view_of(
        is_fresh ? fresh[std::ranges::lower_bound(returned_, buffer) - returned_.begin()]
                 : external(buffer, arguments),
        output));
    if (is_fresh && output.is_marked) mark_unused(results.back());
  }
  return true;
}

std::string Program::describe() const {
  std::string text = join({listing_.instructions.size(), " ops in ", steps_.size(), " steps, with ",
                           arena_bytes_, " bytes for intermediate results\n"});
  for (const Step& step : steps_) {
    const bool is_fused = step.end - step.first > 1;
    if (is_fused) text += "  fused:\n";
    for (int i = step.first; i < step.end; ++i) {
      text += join({is_fused ? "    " : "  ", listing_.describe(listing_.instructions[i]), "\n"});
    }
  }
  text += "  return";
  for (const Output& output : listing_.outputs) {
    text += (&output == listing_.outputs.data() ? " " : ", ") + listing_.describe(output.place);
  }
  return text;
}

}  // namespace jiffy::compiler
