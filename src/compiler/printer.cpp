#include "compiler/printer.h"

#include "jiffy/printing.h"

namespace jiffy::compiler {
namespace {

bool is_number(const Storage& storage) {
  return storage.kind == Storage::Kind::constant && storage.device == Device::host &&
         storage.layout->shape.empty() && storage.array.defined();
}

template <class Items, class Print>
std::string listed(const Items& items, const Print& print_item) {
  std::string text;
  for (const auto& item : items) text += (text.empty() ? "" : ", ") + print_item(item);
  return text;
}

std::string print_layout(const Layout& layout) {
  return layout.is_contiguous ? join({layout.shape})
                              : join({layout.shape, " strides ", layout.strides});
}

// A next version has the type of the one before.
std::string print_definition(const Value* value) {
  if (value->previous != nullptr) return print(*value);
  const Storage& storage = *value->storage;
  return join({print(*value), ": ", storage.dtype, print_layout(*storage.layout),
               storage.device == Device::host ? "" : join({" on ", name_of(storage.device)})});
}

std::string print_view(const View& view) {
  if (is_number(view.storage())) return to_string(view.storage().array);
  if (view.is_whole()) return print(*view.value);
  return join({"view(", print(*view.value), ", ", print_layout(*view.layout),
               view.offset != 0 ? join({" offset ", view.offset}) : "", ")"});
}

class Printer {
 public:
  std::string print_graph(const Graph& graph) {
    add_heading("function", graph.body, 1);
    for (const Value& value : graph.values) {
      const Storage& storage = *value.storage;
      if (storage.kind != Storage::Kind::temporary && storage.array.defined() &&
          value.version == 0 && !is_number(storage)) {
        add_line(print_definition(&value), 2);
      }
    }
    add_contents(graph.body, "return", 2);
    return std::move(text_);
  }

 private:
  void add_line(const std::string& line, int depth) {
    if (!text_.empty()) text_ += '\n';
    text_.append(2 * static_cast<size_t>(depth), ' ').append(line);
  }

  void add_heading(const char* word, const Region& region, int depth) {
    add_line(join({word, "(", listed(region.arguments, print_definition), "):"}), depth);
  }

  void add_contents(const Region& region, const char* last_word, int depth) {
    for (const Node& node : region.nodes) {
      add_line(print(node), depth);
      for (const Region& inner : node.regions) {
        add_heading("region", inner, depth + 1);
        add_contents(inner, "yield", depth + 2);
      }
    }
    add_line(join({last_word, region.yields.empty() ? "" : " ", listed(region.yields, print_view)}),
             depth);
  }

  std::string text_;
};

}  // namespace

std::string print(const Value& value) {
  constexpr const char* prefixes[] = {"arg", "captured", "const", "t"};
  return join({prefixes[static_cast<int>(value.storage->kind)], value.storage->id,
               value.version != 0 ? join({".", value.version}) : ""});
}

std::string print(const Node& node) {
  const std::string params = node.primitive->describe(node.params);
  std::vector<View> targets;
  for (const View& out : node.outputs()) {
    if (Value* previous = out.value->previous)
      targets.push_back({previous, out.layout, out.offset});
  }
  return join({listed(node.results(), [](const View& x) { return print_definition(x.value); }),
               node.results().empty() ? "" : " = ", node.primitive->name,
               params.empty() ? "" : "[" + params + "]", "(", listed(node.inputs(), print_view),
               ")", targets.empty() ? "" : " into ", listed(targets, print_view)});
}

std::string print(const Graph& graph) { return Printer().print_graph(graph); }

}  // namespace jiffy::compiler
