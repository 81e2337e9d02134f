// Where a storage's elements are while machine code runs: in registers, in memory, or in both.
#pragma once

#include "backend/cpu/native/elements.h"
#include "core/shape.h"

namespace jiffy::cpu::native {

struct Buffer {
  DType dtype;
  int64_t lowest;  // The offsets that it reaches.
  int64_t highest;
  std::function<Reg()> address;
  Stamp stamp;
  int id = -1;       // its storage's
  int64_t rows = 1;  // that go one to a lane

  bool suits_registers = false;
  bool writes_through = false;  // Memory must follow each write at once, since others may read it.
  bool is_lasting = false;      // as in `Place`

  Elements lanes = {};  // all its elements, or none
  bool is_in_memory = true;
};

/// A view of a buffer.
struct Ref {
  int64_t size() const { return element_count(shape); }

  /// Of each element, in row-major order.
  std::vector<int64_t> offsets() const;

  Ref broadcast_to(Dims wider) const;
  Ref sliced(int axis, int64_t first, int64_t count) const;
  Ref permuted(Dims order) const;
  Ref without_axis(int axis) const;

  /// With a new axis, along which it repeats.
  Ref with_axis(int axis, int64_t extent = 1) const;

  Buffer* buffer;
  int64_t offset;
  Shape shape;
  Shape strides;
  Reg bytes = {};  // a further offset, known only at run time
};

using Refs = std::vector<Ref>;

/// Merges neighbouring axes wherever the strides of all the views, which have one shape, allow.
void merge_axes(Refs& refs);

class Buffers {
 public:
  Buffers(Emitter& out, Packer& packer) : out_(out), packer_(packer) {}

  /// Those in memory must be used before the next write, unless they are `loaded`.
  Elements read(const Ref& ref);
  void write(const Ref& ref, const Elements& elements);

  /// Brings memory up to date.
  void flush(Buffer& buffer);

  /// For one whose memory has been, or is about to be, written by other means.
  void forget(Buffer& buffer);

  Ref advanced(Ref ref, Reg steps, int64_t stride);

  /// Gives a condition under which its results are wrong, or none.
  using TileCode = std::function<Reg(const Refs& tiles)>;

  /// Runs `code` on parts of some views, of which it writes the first `written`. They agree in
  /// their first `axes`, and a part has at most `most` positions along those. Gives whether any
  /// part's condition held.
  Reg for_each_tile(const Refs& refs, int written, int axes, int64_t most, const TileCode& code);

  /// Otherwise each tile is the whole.
  bool cuts_tiles = true;

 private:
  Reg tiles_from(const Refs& refs, int written, int axis, int axes, int64_t most,
                 const TileCode& code);

  Emitter& out_;
  Packer& packer_;
};

}  // namespace jiffy::cpu::native
