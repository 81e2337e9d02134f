#include "backend/cpu/native/runtime.h"

#include <atomic>
#include <optional>
#include <thread>

#include "core/byte_stack.h"
#include "core/generator_state.h"
#include "core/parallel.h"
#include "core/scratch.h"
#include "core/spin.h"

namespace jiffy::cpu::native {
namespace {

// Fewer chunks of rows end before a second thread has woken.
constexpr int64_t fewest_shared_chunks = 4;

// Clang's check of an indirect call would read the bytes before the function.
#ifdef __clang__
[[clang::no_sanitize("function")]]
#endif
int call(Frame::Function function, Frame* frame, const int64_t* task) {
  return function(frame, task);
}

struct Run : Frame {
  static Run& of(Frame* frame) { return *static_cast<Run*>(frame); }

  template <class Body>
  int guarded(const Body& body) {
    try {
      body();
      return 0;
    } catch (const std::exception&) {
      error = std::current_exception();
      return failed;
    }
  }

  const compiler::Linkage& linkage;
  compiler::Pacer& pacer;
  int64_t& node;
  std::exception_ptr error = {};
  std::optional<Scratch> scratch = {};
};

int run_node(Frame* frame, int64_t number) {
  Run& run = Run::of(frame);
  run.node = number;
  const compiler::Step& step = *run.linkage.steps[number];
  return run.guarded([&] {
    step.run(run.pacer);
    run.node = -1;
    run.pacer.count(step.work);
  });
}

int pause(Frame* frame) {
  return Run::of(frame).guarded([&] { Run::of(frame).pacer.pause(); });
}

int share(Frame* frame, Frame::Function function, int64_t tasks) {
  return Run::of(frame).guarded(
      [&] { parallel_for(tasks, [&](int64_t task) { call(function, frame, &task); }); });
}

// Each thread takes chunks until there are none. The caller alone can hear of Ctrl-C, so it goes on
// pausing while it waits for the others.
class Split {
 public:
  Split(Run& run, Frame::Function function, int64_t chunks)
      : run_(run), function_(function), chunks_(chunks) {}

  int run() {
    const int64_t threads =
        chunks_ < fewest_shared_chunks ? 1 : std::min<int64_t>(thread_count(), chunks_);
    // Neighbouring chunks may share cache lines.
    const int64_t grain = std::max<int64_t>(chunks_ / (8 * threads), 1);
    parallel_for(threads, [&](int64_t) { serve(grain); });
    return status_;
  }

 private:
  struct Own : Frame {
    Split& split;
    bool is_caller;
  };

  static int pause_own(Frame* frame) {
    const Own& own = *static_cast<Own*>(frame);
    if (own.is_caller && !own.split.run_.error && pause(&own.split.run_) != 0) {
      own.split.status_ = Frame::failed;
    }
    return own.split.status_;
  }

  void serve(int64_t grain) {
    Own own{run_, *this, std::this_thread::get_id() == caller_};
    own.pause = pause_own;
    ++busy_;
    for (int64_t first = 0; status_ == 0 && (first = next_.fetch_add(grain)) < chunks_;) {
      for (int64_t chunk = first; chunk < std::min(first + grain, chunks_); ++chunk) {
        if (int none = 0; call(function_, &own, &chunk) != 0) {
          status_.compare_exchange_strong(none, Frame::gave_up);
          break;
        }
        if (own.is_caller && chunks_ > 1) pause_own(&own);
      }
    }
    --busy_;
    if (own.is_caller) spin_until([&] { return busy_ == 0 || pause_own(&own) != 0; });
  }

  Run& run_;
  const Frame::Function function_;
  const int64_t chunks_;
  const std::thread::id caller_ = std::this_thread::get_id();
  std::atomic<int64_t> next_{0};
  std::atomic<int> busy_{0};
  std::atomic<int> status_{0};
};

int split(Frame* frame, Frame::Function function, int64_t chunks, int64_t bytes) {
  Run& run = Run::of(frame);
  int status = 0;
  const int failure = run.guarded([&] {
    run.room = run.scratch.emplace(bytes).as<std::byte>();
    status = Split(run, function, chunks).run();
  });
  return failure != 0 ? failure : status;
}

int grow(Frame* frame, void* stack, int64_t bytes) {
  return Run::of(frame).guarded([&] { static_cast<ByteStack*>(stack)->reserve(bytes); });
}

int rekey(Frame* frame, void* state) {
  return Run::of(frame).guarded(
      [&] { *static_cast<GeneratorState*>(state) = GeneratorState::start({}, 0); });
}

}  // namespace

void LoadedCode::run(const compiler::Linkage& linkage, compiler::Pacer& pacer,
                     int64_t& node) const {
  Run run{{linkage.addresses.data(), linkage.extents.data(), fork_depth, run_node, pause, share,
           split, nullptr, grow, rekey},
          linkage,
          pacer,
          node};
  if (call(function_, &run, nullptr) == 0) return;
  if (run.error) std::rethrow_exception(run.error);
  fail<ValueError>("compile: another thread changed an operand while it was being read");
}

}  // namespace jiffy::cpu::native
