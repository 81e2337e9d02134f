#include "compiler/iteration_space.h"
#include "compiler/node_call.h"
#include "compiler/passes/liveness.h"
#include "compiler/passes/passes.h"
#include "core/backend.h"
#include "primitives/fused.h"

namespace jiffy::compiler {
namespace {

// Copies some nodes into a region, which is given each storage that they use as an argument.
class Outliner {
 public:
  Outliner(Graph& graph, std::span<const Node> nodes) : graph_(graph), device_(nodes[0].device()) {
    body_.nodes.reserve(nodes.size());
    for (const Node& node : nodes) {
      Node& copy = body_.nodes.emplace_back(node);
      for (View& x : copy.inputs()) x = read(x);
      copy.views.back() = write(copy.views.back());
    }
  }

  /// The node that runs the region. It yields what is written, and what `is_needed_later`.
  template <class Predicate>
  Node finish(const Predicate& is_needed_later) {
    Node group{&primitives::fused_p, {}};
    for (const Member& member : members_) {
      if (member.given.value != nullptr) group.views.push_back(member.given);
    }
    group.input_count = static_cast<uint32_t>(group.views.size());
    for (Member& member : members_) {
      if (member.last == nullptr) continue;
      if (member.given.value == nullptr && !is_needed_later(*member.outer)) continue;
      group.views.push_back(View::whole(member.last));
      body_.yields.push_back(View::whole(member.inner));
      ++group.output_count;
    }
    group.regions.push_back(std::move(body_));
    group.params = primitives::FusedParams{group.regions.data()};
    return group;
  }

  /// For when that node replaces the others: the versions between its inputs and its results go.
  void skip_versions() const {
    for (const Member& member : members_) {
      if (member.last != nullptr) member.last->previous = member.given.value;
    }
  }

 private:
  // A storage outside, and what stands for it inside.
  struct Member {
    const Storage* outer;
    View given;             // as the group's input; of no value if the group makes it
    Value* inner;           // its version so far
    Value* last = nullptr;  // the last version outside that the group defines
  };

  Member& add_member(const View& part, Storage::Kind kind) {
    const bool is_given = kind == Storage::Kind::argument;
    Value* inner = graph_.add_value(kind, part.dtype(), part.device(), part.layout);
    if (is_given) body_.arguments.push_back(inner);
    return members_.emplace_back(Member{&part.storage(), is_given ? part : View{}, inner});
  }

  Member& member_for(const View& part) {
    const auto found = std::find_if(members_.rbegin(), members_.rend(), [&](const Member& member) {
      return member.outer == &part.storage() && member.given.offset == part.offset;
    });
    return found != members_.rend() ? *found : add_member(part, Storage::Kind::argument);
  }

  View read(const View& x) {
    if (x.device() == device_) return {member_for(View::whole(x.value)).inner, x.layout, x.offset};
    // Of an array on the host, a device can be given only one number.
    return {member_for({x.value, graph_.layout({}, {}), x.offset}).inner, x.layout, 0};
  }

  View write(const View& out) {
    Value* previous = out.value->previous;
    Member& member = previous != nullptr ? member_for(View::whole(previous))
                                         : add_member(out, Storage::Kind::temporary);
    if (previous != nullptr) member.inner = graph_.add_version(member.inner);
    member.last = out.value;
    return {member.inner, out.layout, out.offset};
  }

  Graph& graph_;
  Device device_;
  Region body_;
  std::vector<Member> members_;
};

class Fuser {
 public:
  explicit Fuser(Graph& graph) : graph_(graph), liveness_(graph) {}

  void run(Region& region) {
    std::vector<Node>& nodes = region.nodes;
    size_t kept = 0;
    for (size_t first = 0, end = 0; first < nodes.size(); first = end) {
      IterationSpace space;
      while (end < nodes.size() && space.admit(nodes[end])) ++end;
      end = std::max(end, first + 1);
      if (std::optional<Node> group = group_of(region, first, end)) {
        nodes[kept++] = std::move(*group);
        continue;
      }
      for (size_t i = first; i < end; ++i, ++kept) {
        if (kept != i) nodes[kept] = std::move(nodes[i]);
        if (nodes[kept].primitive->kind == PrimitiveKind::fused) continue;
        for (Region& inner : nodes[kept].regions) run(inner);
      }
    }
    nodes.resize(kept);
    nodes.shrink_to_fit();
  }

 private:
  std::optional<Node> group_of(const Region& region, size_t first, size_t end) {
    if (end - first < 2) return {};
    Outliner outliner(graph_, std::span(region.nodes).subspan(first, end - first));
    Node group = outliner.finish([&](const Storage& storage) {
      return liveness_.last_use(storage) >= static_cast<int>(end);
    });
    if (group.output_count == 0) return {};
    const NodeCall offered(group, placeholders_);
    if (!backend_of(group.device()).implements(offered.call(), offered.outputs())) return {};
    outliner.skip_versions();
    return group;
  }

  Graph& graph_;
  const Liveness liveness_;
  Placeholders placeholders_;
};

}  // namespace

void fuse(Graph& graph) { Fuser(graph).run(graph.body); }

}  // namespace jiffy::compiler
