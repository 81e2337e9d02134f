// Arrow's C interfaces, with the structs that no real producer would make.
#include "io/arrow.h"

#include <gtest/gtest.h>

#include <cerrno>
#include <thread>

#include "core/element_access.h"
#include "values.h"

namespace jiffy {
namespace {

Ragged pairs() { return {reshape(arange(6), {3, 2}), array({0, 1, 1, 3})}; }

struct Exported {
  Exported() { to_arrow(pairs(), schema, list); }
  ArrowSchema schema;
  ArrowArray list;
};

TEST(Arrow, ThereAndBackSharesTheValues) {
  const Ragged x = pairs();
  ArrowSchema schema;
  ArrowArray list;
  to_arrow(x, schema, list);
  EXPECT_STREQ(schema.children[0]->format, "+w:2");
  const Ragged back = from_arrow(schema, list);
  EXPECT_EQ(repr(back), repr(x));
  EXPECT_EQ(bytes_of(back.values()), bytes_of(x.values()));
  EXPECT_TRUE(schema.release == nullptr && list.release == nullptr);
}

TEST(Arrow, AChildOutlivesItsParent) {
  Exported x;
  arrow_io::Owned leaf(*x.list.children[0]->children[0]);
  x.schema.release(&x.schema);
  std::thread([&] { x.list.release(&x.list); }).join();
  EXPECT_EQ(static_cast<const int64_t*>(leaf.value.buffers[1])[5], 5);
}

TEST(Arrow, MalformedStructsAreRefusedAndReleased) {
  for (const auto damage : std::initializer_list<void (*)(Exported&)>{
           [](Exported& x) { x.list.length = -1; }, [](Exported& x) { x.list.offset = INT64_MAX; },
           [](Exported& x) { x.list.n_buffers = 1; }, [](Exported& x) { x.list.n_children = 0; },
           [](Exported& x) { x.list.null_count = 1; },
           [](Exported& x) { x.list.buffers[1] = nullptr; },
           [](Exported& x) { x.list.children[0]->offset = 1; },
           [](Exported& x) { x.list.children[0]->children[0]->length = 5; },
           [](Exported& x) { x.list.children[0]->children[0]->buffers[1] = nullptr; },
           [](Exported& x) { x.schema.children[0]->format = "+w:-2"; },
           [](Exported& x) { x.schema.children[0]->format = "+w:"; },
           [](Exported& x) { x.schema.format = nullptr; }}) {
    Exported x;
    damage(x);
    EXPECT_THROW(from_arrow(x.schema, x.list), ValueError);
    EXPECT_TRUE(x.schema.release == nullptr && x.list.release == nullptr);
  }
}

// Two chunks, and then `ending`.
Ragged from_stream(int ending) {
  struct State {
    int ending;
    int left = 2;
  } state{ending};
  ArrowArrayStream stream = {.get_schema =
                                 [](ArrowArrayStream*, ArrowSchema* out) {
                                   arrow_io::export_schema("test", pairs(), true).move_to(*out);
                                   return 0;
                                 },
                             .get_next =
                                 [](ArrowArrayStream* self, ArrowArray* out) {
                                   State& now = *static_cast<State*>(self->private_data);
                                   out->release = nullptr;
                                   if (now.left-- == 0) return now.ending;
                                   arrow_io::Owned<ArrowSchema> unused;
                                   to_arrow(pairs(), unused.value, *out);
                                   return 0;
                                 },
                             .get_last_error = [](ArrowArrayStream*) { return "no more"; },
                             .release = [](ArrowArrayStream* self) { self->release = nullptr; },
                             .private_data = &state};
  return from_arrow(stream);
}

TEST(Arrow, AStreamIsJoinedOrFails) {
  EXPECT_EQ(values_of(from_stream(0).offsets()), Values({0, 1, 1, 3, 4, 4, 6}));
  EXPECT_THROW(from_stream(EIO), ValueError);
}

}  // namespace
}  // namespace jiffy
