#include "ragged/row_batch.h"

#include <algorithm>

#include "core/profiler.h"
#include "ops/all.h"
#include "ops/creation.h"

namespace jiffy {
namespace {

thread_local RowBatch* innermost_batch = nullptr;
thread_local int dummy_rows_running = 0;

[[noreturn]] void refuse_varying(int64_t row, Dims shape, Dims first, bool is_ragged) {
  fail<ValueError>("vmap: a result has shape ", shape, " in row ", row, " and ", first,
                   " in row 0. ",
                   is_ragged ? "Only the first axis of a ragged result may vary"
                             : "If its first axis varies, put RAGGED in out_axes");
}

void check_has_length(const Array& result) {
  if (result.ndim() == 0)
    fail<ValueError>("vmap: out_axes is RAGGED for a 0-d result, which has no length");
}

Array with_rows_at(const Array& rows, int64_t axis) {
  const int position = checked_axis("vmap", axis, rows.ndim());
  return position == 0 ? rows : moveaxis(rows, {0}, {position});
}

void check_is_length(const Array& length) {
  if (length.ndim() != 0 || !is_integer(length.dtype())) {
    fail<TypeError>("mask: the length must be one integer, but has shape ", length.shape(),
                    " and dtype ", length.dtype(),
                    length.ndim() == 1 ? ". For a batch, use vmap(mask(f))" : "");
  }
}

}  // namespace

RowBatch& detail::RowOwner::batch() const {
  if (thread != std::this_thread::get_id()) {
    has_strayed = true;
    fail<TransformError>("this row belongs to a call of vmap on another thread");
  }
  if (running == nullptr) {
    fail<TransformError>(
        "this row belongs to a call of vmap that has returned. Return it from the function");
  }
  // That transform's tracers would not know that the values are many rows.
  if (thread_state.innermost != &running->scope.transform()) {
    running->abandon("it uses a row inside another transform");
  }
  return *running;
}

void note_looped(std::string_view what, int64_t rows) {
  if (!is_profiled()) return;
  const std::string name = join({"looped(", what, ")"});
  const Shape shape = {rows};
  profiler::time_kernel([] {}, [&] { return profiler::Work{name, int64, shape, {}, 0}; });
}

RowBatch::RowBatch(int64_t size, Randomness randomness, bool is_ragged)
    : outer_(innermost_batch), scope(size, randomness) {
  innermost_batch = this;
  if (is_ragged) become_ragged();
}

RowBatch::~RowBatch() {
  if (owner_) owner_->running = nullptr;
  unlink_scope(innermost_batch, this, &RowBatch::outer_);
}

const std::shared_ptr<detail::RowOwner>& RowBatch::owner() {
  if (!owner_) {
    owner_ = std::make_shared<detail::RowOwner>();
    owner_->running = this;
  }
  return owner_;
}

void RowBatch::become_ragged() {
  is_ragged_ = true;
  write_barrier_.write_refusal = batched_write_refusal;
  write_barrier_.draw_refusal = batched_draw_refusal;
}

void RowBatch::abandon(const char* reason) {
  if (abandoned_ == nullptr) abandoned_ = reason;
  throw Restart();
}

void RowBatch::note_error() {
  for (RowBatch* batch = innermost_batch; batch != nullptr; batch = batch->outer_) {
    if (!batch->is_ragged_ || batch->is_error_final_ || batch->abandoned_ != nullptr) continue;
    batch->abandoned_ = "it draws, writes outside itself, or needs one row's values";
  }
}

bool RowBatch::must_restart(bool has_thrown) {
  if (has_thrown && is_error_final_) return false;
  if (owner_ && owner_->has_strayed) abandoned_ = "it uses a row on another thread";
  if (abandoned_ == nullptr && !(has_thrown && is_ragged_)) return false;
  write_barrier_.rewind();
  note_looped(join({"function: ", abandoned_ != nullptr ? abandoned_ : "it raised when batched"}),
              size());
  return true;
}

std::optional<Array> RowBatch::as_operand(const Array& x, int ndim) const {
  if (x.ndim() > ndim || (x.ndim() == ndim && x.shape()[0] != 1)) return {};
  if (!scope.is_batched(x)) return x;
  Shape shape = {size()};
  shape.pad_to(1 + ndim - x.ndim(), 1);
  return reshape(scope.value_of(x, 0), concatenated(shape, x.shape()));
}

Ragged RowBatch::as_ragged(const Array& x) const {
  check_has_length(x);
  return uniform_rows(scope.value_of(x, 0));
}

ArrayOrRagged RowBatch::result(const ArrayOrRagged& value, std::optional<int64_t> axis) const {
  const Ragged* rows = std::get_if<Ragged>(&value);
  if (axis == ragged_axis) return rows != nullptr ? *rows : as_ragged(std::get<Array>(value));
  if (rows == nullptr) return scope.value_of(std::get<Array>(value), axis);
  if (!axis || size() == 0) fail<ValueError>("vmap: only the loop can tell this result's shape");
  const Array first = (*rows)[0];
  for (int64_t row = 1; row < size(); ++row) {
    if (length_at(bounds_of(*rows), row) != first.shape()[0]) {
      refuse_varying(row, (*rows)[row].shape(), first.shape(), false);
    }
  }
  return with_rows_at(reshape(rows->values(), concatenated({size()}, first.shape())), *axis);
}

RowBatch* RowBatch::find_for_mask(const Array& length, int64_t room) {
  check_is_length(length);
  check_usable("mask", length);
  RowBatch* outermost = nullptr;
  int count = 0;
  Array value = length;
  for (RowBatch* batch = innermost_batch; batch != nullptr; batch = batch->outer_) {
    if (!batch->scope.is_batched(value)) continue;
    value = batch->scope.value_of(value, 0);
    outermost = batch;
    ++count;
  }
  if (outermost == nullptr) return nullptr;
  if (outermost->write_barrier_.has_written()) {
    fail<TransformError>(
        "mask: vmap may have to start again row by row, but the function has already written to an "
        "array from outside it. Write after the call of mask, or pass a Ragged");
  }
  if (count == 1) {  // The loop would not know which row to name.
    outermost->is_error_final_ = true;
    read_lengths("mask", value, outermost->size(), room);
    outermost->is_error_final_ = false;
  }
  outermost->become_ragged();
  if (outermost->write_barrier_.has_drawn()) outermost->abandon("it draws");
  if (count > 1 || thread_state.innermost != &outermost->scope.transform()) {
    outermost->abandon("it calls mask inside another transform");
  }
  return outermost;
}

Ragged RowBatch::unpad(const Array& padded, const Array& length) const {
  const Array all = scope.is_batched(padded)
                        ? scope.value_of(padded, 0)
                        : broadcast_to(padded, concatenated({size()}, padded.shape()));
  return Ragged::from_padded(all, scope.value_of(length, 0));
}

int64_t mask_room(const Array& padded) {
  if (padded.ndim() == 0)
    fail<ValueError>("mask: a 0-d array has no axis to cut. Pass it after the length");
  return padded.shape()[0];
}

int64_t mask_length(int64_t length, int64_t room) {
  if (length < 0 || length > room) {
    fail<ValueError>("mask: the length is ", length,
                     ", which is not between 0 and the padded length, ", room);
  }
  return length;
}

int64_t mask_length(const Array& length, int64_t room) {
  check_is_length(length);
  const int64_t count = mask_length(length.item<int64_t>(), room);
  return count == 0 && dummy_rows_running > 0 ? room : count;  // A dummy's length is a zero too.
}

void RowLoop::run(const std::function<Arrays()>& call, const std::function<bool()>& may_retry) {
  const auto run_row = [&] {
    Arrays results = call();
    if (row_ == 0) results_.assign(results.size(), {});
    if (results.size() != results_.size()) {
      fail<ValueError>("vmap: row ", row_, " has ", results.size(), " results, and row 0 has ",
                       results_.size());
    }
    for (size_t i = 0; i < results.size(); ++i) results_[i].push_back(std::move(results[i]));
  };
  if (size_ > 0) {
    WriteBarrier write_barrier(
        nullptr,
        randomness_ != Randomness::error
            ? nullptr
            : "vmap: the function draws random numbers. Pass randomness='different' or 'same'");
    for (; row_ < size_; ++row_) {
      if (randomness_ == Randomness::same) write_barrier.rewind();
      run_row();
    }
    if (randomness_ == Randomness::same) write_barrier.wind_forward();
    return;
  }
  WriteBarrier write_barrier(
      "an empty batch runs the function once on zeros, to find its results' shapes, so it may "
      "not write to an array made before. Skip the call",
      nullptr);
  ++dummy_rows_running;
  const auto finish = [](WriteBarrier* started) {
    --dummy_rows_running;
    started->rewind();
  };
  const std::unique_ptr<WriteBarrier, decltype(finish)> finisher(&write_barrier, finish);
  // A window or an index may need a longer row.
  for (dummy_length_ = 1; dummy_length_ < 1024; dummy_length_ *= 32) {
    try {
      return run_row();
    } catch (const std::exception&) {
      if (!may_retry()) throw;
    }
  }
  run_row();
}

Array RowLoop::row_of(const ArrayOrRagged& argument, int64_t axis) const {
  if (const Ragged* rows = std::get_if<Ragged>(&argument)) {
    return size_ > 0 ? (*rows)[row_]
                     : zeros(concatenated({dummy_length_}, rows->features()), rows->dtype(),
                             device_of(rows->values()));
  }
  const Array all = moveaxis(std::get<Array>(argument), {axis}, {0});
  return size_ > 0 ? row_view(all, row_)
                   : zeros(all.shape().slice(1, all.ndim()), all.dtype(), device_of(all));
}

ArrayOrRagged RowLoop::result(size_t position, std::optional<int64_t> axis) const {
  const Arrays& rows = results_[position];
  const bool is_ragged = axis == ragged_axis;
  if (is_ragged) check_has_length(rows[0]);
  const auto fixed_part = [&](const Array& x) {
    return x.shape().slice(is_ragged && x.ndim() > 0 ? 1 : 0, x.ndim());
  };
  for (int64_t row = 1; row < std::ssize(rows); ++row) {
    const Array& x = rows[row];
    if (axis && (x.ndim() != rows[0].ndim() || fixed_part(x) != fixed_part(rows[0]))) {
      refuse_varying(row, x.shape(), rows[0].shape(), is_ragged);
    }
    if (!axis && !same_elements(x, rows[0]) &&
        (x.shape() != rows[0].shape() || !all(isclose(x, rows[0], 0, 0, true)).item<bool>())) {
      fail<ValueError>("vmap: out_axes is None for a result that differs in row ", row,
                       ". Give it an axis");
    }
  }
  if (!axis) return rows[0];
  if (is_ragged) return Ragged::from_list(rows)[Slice{0, size_}];
  const Array stacked = stack(rows);
  return with_rows_at(size_ == 0 ? index(stacked, {Slice{0, 0}}) : stacked, *axis);
}

}  // namespace jiffy
