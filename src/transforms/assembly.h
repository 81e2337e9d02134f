// Taking snapshots' values apart into plain arrays, and making them again of others like those.
#pragma once

#include <unordered_map>

#include "core/transform.h"
#include "transforms/snapshot.h"

namespace jiffy {

class Assembly {
 public:
  using Values = std::unordered_map<const Snapshot*, Array>;

  /// Those that the storage of `x` consists of.
  static std::vector<Array> plain_parts_of(const Array& x);

  /// Retires them, and gives their plain parts.
  std::vector<Array> take_apart(std::span<Snapshot* const> snapshots);

  void assemble(std::span<const Array> plain, Values& values) const;
  void erase_from(Values& values) const;

 private:
  // Of a tracer. A plain array has no transform.
  struct Structure {
    std::shared_ptr<Transform> transform = {};
    std::vector<Structure> parts = {};
  };

  // Whole storages are kept, since the strides of a view can decide the last bits of an op on it.
  struct View {
    const Snapshot* snapshot;
    size_t storage;
    int64_t offset;
    Shape shape;
    Shape strides;
  };

  static Structure structure_of(const Array& x, std::vector<Array>& plain);
  static Array rebuild(const Structure& structure, const Array*& plain);

  std::vector<Structure> storages_;
  std::vector<View> views_;
};

}  // namespace jiffy
