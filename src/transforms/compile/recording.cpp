#include "transforms/compile/recording.h"

#include <algorithm>

#include "backend/cpu/strided.h"
#include "core/elements.h"
#include "core/transform.h"
#include "core/watcher.h"
#include "ops/training/unused.h"

namespace jiffy::compiler {
namespace {

// Every result is held until the recording ends. A function beyond these limits stays eager.
constexpr size_t max_instructions = 200'000;
constexpr int64_t max_bytes_held = int64_t{2} << 30;

// The largest result that is worth keeping, in case it turns out to be a constant.
constexpr int64_t max_folded_bytes = int64_t{1} << 20;

struct HeldArray final : ForeignMemory {
  explicit HeldArray(Array held) : array(std::move(held)) { begin_export(array); }
  ~HeldArray() override { end_export(array); }
  const Array* original() const override { return &array; }
  Array array;
};

}  // namespace

Recording::Recording(std::span<const Array> arguments)
    : level_(++current_epoch), arguments_(arguments) {
  for (const Array& x : arguments) {
    stand_ins_.push_back(wrap_foreign(bytes_of(x), x.dtype(), x.shape(), x.strides(),
                                      x.is_writable(), std::make_unique<HeldArray>(x)));
    if (is_unused(x)) mark_unused(stand_ins_.back());
    add_buffer(Buffer::Kind::argument, stand_ins_.back());
  }
  set_observer(this);
}

void Recording::stop() {
  if (thread_state.observer == this) set_observer(nullptr);
}

void Recording::refuse(std::string reason) {
  if (refusal.empty()) refusal = std::move(reason);
}

void Recording::made(const Array& storage) {
  if (!refusal.empty()) return;
  unused_.emplace(storage.block(), storage);
  bytes_held_ += storage.size() * storage.itemsize();
}

int Recording::add_buffer(Buffer::Kind kind, const Array& storage) {
  Buffer buffer{kind, storage.dtype(), storage.shape(), {}};
  if (kind == Buffer::Kind::captured) buffer.array = storage;
  if (kind == Buffer::Kind::constant) buffer.array = dense_copy(storage, storage.dtype());
  if (!buffer.is_external()) bytes_held_ += buffer.bytes();
  listing.buffers.push_back(std::move(buffer));
  storages_.push_back(storage);
  return buffer_numbers_[storage.block()] = static_cast<int>(storages_.size()) - 1;
}

Place Recording::place_of(const Array& x) {
  const Block& storage = storage_of(x);
  const auto known = buffer_numbers_.find(&storage);
  const bool is_outside = storage.epoch < level_ || storage.foreign != nullptr;
  if (known == buffer_numbers_.end() && !is_outside && unused_.erase(&storage) == 0) {
    refuse("it uses an array that another thread made meanwhile");
  }
  const int buffer = known != buffer_numbers_.end()
                         ? known->second
                         : add_buffer(is_outside ? Buffer::Kind::captured : Buffer::Kind::constant,
                                      storage_array(x));
  return {buffer, storage_offset(x), x.shape(), x.strides()};
}

void Recording::starting(const Call& call, Outputs outputs, bool in_place) {
  const Array& out = outputs[0];
  if (!is_on_host(out)) refuse("LEGACY");
  if (std::exchange(is_running_op_, true)) refuse(caught_error);
  if (listing.instructions.size() >= max_instructions)
    refuse(join({"it runs more than ", max_instructions, " ops"}));
  if (bytes_held_ > max_bytes_held) refuse("its intermediate results add up to more than 2 GiB");
  if (!refusal.empty()) {
    storages_.clear();
    unused_.clear();
    return;
  }
  std::vector<Place> inputs;
  inputs.reserve(call.inputs.size());
  for (int i = 0; i < call.inputs.size(); ++i) inputs.push_back(place_of(call.inputs[i]));
  if (!in_place) add_buffer(Buffer::Kind::temporary, out);
  listing.instructions.push_back({&call.primitive, std::move(inputs), place_of(out), call.params,
                                  in_place, thread_state.backward_depth > backward_depth_});
  for (const Array& result : outputs.subspan(1)) {
    add_buffer(Buffer::Kind::temporary, result);
    listing.instructions.back().further_results.push_back(place_of(result));
  }
}

void Recording::check_leak(const Array& storage, uint32_t our_references) {
  if (storage.block()->references > our_references) {
    has_leaked = true;
    return;
  }
  // A storage that a transform adopted holds newer ones, and only we have kept it alive.
  delete std::exchange(storage.block()->trace, nullptr);
}

void Recording::check_leaks() {
  for (const auto& [block, storage] : unused_) check_leak(storage, 1);
  for (size_t i = 0; i < storages_.size(); ++i) {
    Buffer& buffer = listing.buffers[i];
    if (buffer.kind != Buffer::Kind::captured)
      check_leak(storages_[i], buffer.kind == Buffer::Kind::argument ? 2 : 1);
    if (buffer.kind == Buffer::Kind::temporary && buffer.bytes() <= max_folded_bytes)
      buffer.array = storages_[i];
  }
}

std::vector<Array> Recording::finish(std::vector<Array> results) {
  stop();
  for (size_t i = 0; i < arguments_.size(); ++i) {
    // A write to a stand-in ends only its own mark.
    if (is_marked(arguments_[i]) && !is_marked(stand_ins_[i]))
      storage_of(arguments_[i]).is_marked = false;
  }
  if (is_running_op_) refuse(caught_error);
  if (std::ranges::any_of(results, is_traced)) refuse("it returns a tracer");
  if (!refusal.empty()) return results;
  for (Array& result : results) {
    listing.outputs.push_back({place_of(result), result.is_writable(), is_marked(result)});
    result = Array();
  }
  check_leaks();
  for (size_t i = 0; i < results.size(); ++i) {
    const auto buffer = static_cast<size_t>(listing.outputs[i].place.buffer);
    Array& kept = listing.buffers[buffer].array;
    if (listing.buffers[buffer].kind == Buffer::Kind::temporary)
      kept = Array();  // now the caller's
    results[i] = Listing::view_of(
        buffer < arguments_.size() ? arguments_[buffer] : storages_[buffer], listing.outputs[i]);
  }
  return results;
}

}  // namespace jiffy::compiler
