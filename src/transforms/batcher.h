// vmap's transform. A tracer's value has the batch as its first axis.
#pragma once

#include "core/batch.h"
#include "core/transform.h"
#include "core/write_barrier.h"
#include "jiffy/transforms.h"

namespace jiffy {

class Batcher final : public Transform {
 public:
  /// Which rows count (row_mask.h). Both arrays have an element for each row.
  struct Mask {
    Array active;
    Array stand_ins;  // the row itself if it is active, and otherwise the first that is
    uint64_t start;
    bool guards_all;  // whether every op must be given an active row's operands
  };

  Batcher(int64_t size, Randomness randomness, std::optional<uint64_t> continues)
      : Transform("vmap"), size(size), randomness_(randomness), start_(continues.value_or(level)) {}

  Batcher(const Batcher& whole, Array rows, int64_t size)
      : Batcher(size, whole.randomness_, whole.start_) {
    whole_ = &whole;
    rows_ = std::move(rows);
  }

  bool is_of_whole(const Array& x) const { return whole_ != nullptr && whole_->owns(x); }
  Array rows_from_whole(const Array& x) const;
  Array trace_result(Array rows);
  uint64_t start() const { return start_; }

  Array unwrap(const Array& tracer) const override;
  void check_readable(const char* operation) const override;
  const char* remedy_for_write() const override {
    return "Return the value, or make the array an argument that is mapped";
  }
  std::optional<int64_t> rows_to_draw(uint64_t seeded_at_epoch) const override;
  Array trace_rows(Array rows) override;

  Array apply(const Call& call) override;
  Results apply_all(const Call& call) override;
  void apply_in_place(const Call& call, const Array& target) override;
  Arrays apply_custom(const CustomVjp& custom, const Arrays& inputs) override;

  Array from_parts(Results parts) override { return trace_result(std::move(parts[0])); }
  Arrays stage(const Control& control, const Control::Lower& lower) override;
  Array spread(const Array& x) override;
  bool has_rows() const override { return true; }

  const int64_t size;
  WriteBarrier* write_barrier = nullptr;  // its scope's
  const Mask* mask = nullptr;

 private:
  void check_apart_from_whole(const Array& x) const;
  Array with_stand_ins(const Array& rows) const;

  template <class Rule>
  std::invoke_result_t<Rule, const Batch&> with_replaced(const Call& call, const Rule& rule);
  template <class Rule>
  std::invoke_result_t<Rule, const Batch&> with_batch(const Call& call, const Rule& rule,
                                                      bool is_replaced = false);
  Array replacement(const Call& call, int i);

  Randomness randomness_;
  uint64_t start_;  // the epoch at which the rows began
  const Batcher* whole_ = nullptr;
  Array rows_;
  bool is_passive_ = false;  // while a scope inside it stands for its rows
};

}  // namespace jiffy
