// Small arrays as lists of lanes, and the vector instructions that an op on them takes.
//
// A view, a copy or a join only rearranges such a list, and emits nothing. Lanes are brought
// together, by loads and shuffles, when arithmetic needs them.
#pragma once

#include "backend/cpu/native/emitter.h"

namespace jiffy::cpu::native {

/// One number: a lane of a value, or an element in memory that has not been loaded.
struct Element {
  auto operator<=>(const Element& other) const = default;

  Reg reg;
  int64_t index = 0;  // the lane, or the offset
  int place = -1;     // if it is in memory
};

using Elements = std::vector<Element>;

/// Which positions of a list go into each vector.
using Groups = std::vector<std::vector<int>>;

/// Elements of one dtype in memory. All from `lowest` to `highest` may be read.
struct Place {
  Reg address;
  DType dtype;
  int64_t lowest;
  int64_t highest;
  Stamp stamp;

  /// Whether they keep their values to the end of the region, so that loads can wait.
  bool is_lasting;
};

Elements picked(const Elements& from, std::span<const int64_t> positions);

class Packer {
 public:
  Packer(Emitter& out, int vector_bytes) : out_(out), vector_bytes_(vector_bytes) {}

  /// How many fill one of the machine's vectors.
  int lanes_of(DType dtype) const {
    return vector_bytes_ / static_cast<int>(std::max<int64_t>(itemsize_of(dtype), 4));
  }

  DType dtype_of(const Element& x) const {
    return x.place >= 0 ? places_[x.place].dtype : out_.type_of(x.reg).dtype;
  }

  Elements in_memory(const Place& place, std::span<const int64_t> offsets);

  /// A vector of them, or a number if there is one.
  Reg pack(const Elements& elements);
  Regs pack(const Elements& elements, const Groups& groups);
  static Elements unpack(std::span<const Reg> vectors, const Groups& groups);

  /// Runs of neighbours that fill vectors. They keep within rows of `width` unless those fit
  /// evenly.
  Groups in_order(int64_t count, DType dtype, int64_t width = 1) const;

  /// The vectors that they are in now, if those hold nothing else.
  std::optional<Groups> as_they_lie(const Elements& elements) const;

  using Function = std::function<Reg(std::span<const Reg>)>;

  /// Applies a function to the lists, position by position. It goes by the vectors of the operand
  /// that was made last, so that the longest chain of ops has no shuffles. For a function that
  /// `is_cheap` it does that even if they are not full.
  Elements map(const std::vector<Elements>& operands, const Function& function,
               bool is_cheap = true);
  Elements map(const std::vector<Elements>& operands, const Function& function,
               const Groups& groups);
  Elements map(Opcode opcode, const Elements& a, const Elements& b);
  Elements converted(const Elements& elements, DType dtype);
  Elements filled(int64_t count, double value, DType dtype);

  /// With those in memory loaded, but for the lasting.
  Elements loaded(Elements elements);

  /// All are read before any is written.
  void store(const Elements& elements, Reg address, std::span<const int64_t> offsets);

  /// While it is above 1, a list has so many rows, and a vector takes one element from each.
  int64_t rows_in_lanes = 1;

 private:
  void load(Elements& elements);
  Reg load(const Place& place, int64_t first, int64_t count);
  Reg widened(Reg x, int lanes);

  Emitter& out_;
  int vector_bytes_;
  std::vector<Place> places_;
};

}  // namespace jiffy::cpu::native
