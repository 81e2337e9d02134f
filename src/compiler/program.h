// A graph made ready to run: a prepared plan for each node, and a place for each result.
#pragma once

#include "compiler/passes/memory_planning.h"
#include "compiler/tiers.h"

namespace jiffy::compiler {

/// Only one thread may run it at a time.
class Program {
 public:
  /// It runs the graph as it is, whichever passes that has been through.
  Program(Graph graph, CodeCache& codes);
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  /// False if it would write memory that it also reaches by another name, which its plans do not
  /// allow for.
  bool accepts(std::span<const Array> arguments) const;

  /// False if an op failed before anything was written. The plain function can then take the call,
  /// with its own handlers and traceback.
  bool try_run(std::span<const Array> arguments, Results& results);

  /// For a graph of no arguments whose writes have been announced already.
  void run_into(Outputs outputs);

  std::string describe(bool with_llvm = false) const;

 private:
  // Memory that may be elsewhere at each run, and the placeholders that point into it.
  class Relocations {
   public:
    void add(const Array& placeholder, int64_t bytes) { all_.emplace_back(&placeholder, bytes); }
    bool empty() const { return all_.empty(); }

    void move_to(const Array& memory) {
      if (std::exchange(address_, address_of(memory)) == address_of(memory)) return;
      for (const auto& [placeholder, bytes] : all_) point_at(*placeholder, memory, bytes);
    }

   private:
    std::vector<std::pair<const Array*, int64_t>> all_;
    uintptr_t address_ = 0;
  };

  // An array that each run allocates: a result, or a device's arena.
  struct Allocation {
    DType dtype;
    Device device;
    Shape shape;
    Relocations relocations = {};
  };

  struct Argument {
    Relocations relocations;
    bool is_written = false;
  };

  struct Footprint {
    AddressRange range;
    bool is_written;
  };
  static uintptr_t begin_of(const Footprint& footprint) { return footprint.range.begin; }

  // Where a storage lies: some bytes into an array that stays, or else into one that may move.
  struct Place {
    const Array* fixed = nullptr;
    Relocations* moving = nullptr;
    int64_t bytes = 0;
    const Storage* first_tenant = nullptr;  // of its type, whose placeholder it shares
    bool is_lodger = false;
  };

  void find_writes();
  std::vector<Place> place_storages(const MemoryPlan& memory);
  void pack_numbers(std::vector<Place>& places);
  Step prepare_step(const Node& node, Placeholders& placeholders, const std::vector<Place>& places);
  Step prepare_copy(const View& from, const View& to, Placeholders& placeholders,
                    const std::vector<Place>& places);
  void point_placeholders(const std::vector<Place>& places);
  void run_steps(const Step*& step, bool recurs);
  void run_steps_profiled(const Step*& step, Pacer& pacer) const;

  Graph graph_;
  std::deque<Node> copies_;  // of the loops' carries
  std::vector<Step> steps_;
  std::optional<Tiers> tiers_;
  std::vector<Argument> arguments_;
  std::vector<Allocation> allocations_;
  std::vector<int> result_allocations_;  // for each result; -1 if it is of an external storage
  std::vector<const Storage*> written_;  // the external ones
  std::vector<Footprint> captured_;      // in order of address
  std::vector<Array> stacks_;            // captured handles, whose memory a run gives back
  Array numbers_;                        // the host's constants of one element, side by side
  int64_t arena_bytes_ = 0;              // on all devices together
  int64_t work_ = 0;
  int64_t first_write_ = 0;  // the first step that changes an array
};

}  // namespace jiffy::compiler
