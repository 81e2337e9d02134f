#include "backend/cpu/native/elements.h"

#include <algorithm>
#include <map>
#include <numeric>

namespace jiffy::cpu::native {
namespace {

// So few numbers go through a cheap op one by one faster than they are packed and unpacked.
constexpr size_t most_loose_numbers = 4;

}  // namespace

Elements picked(const Elements& from, std::span<const int64_t> positions) {
  Elements result;
  result.reserve(positions.size());
  for (const int64_t position : positions) result.push_back(from[position]);
  return result;
}

Elements Packer::in_memory(const Place& place, std::span<const int64_t> offsets) {
  places_.push_back(place);
  Elements result;
  for (const int64_t offset : offsets)
    result.push_back({{}, offset, static_cast<int>(places_.size()) - 1});
  return result;
}

Reg Packer::load(const Place& place, int64_t first, int64_t count) {
  return out_.load({strong_dtype_of(place.dtype), static_cast<int>(count)},
                   out_.advance(place.address, first * itemsize_of(place.dtype)), place.stamp);
}

// A run of neighbours is one load. Scattered elements come from whole vectors at even places, which
// the other columns of a matrix then share.
void Packer::load(Elements& elements) {
  std::map<int, std::set<int64_t>> offsets;
  for (const Element& x : elements) {
    if (x.place >= 0) offsets[x.place].insert(x.index);
  }
  for (Element& x : elements) {
    if (x.place < 0) continue;
    const Place& place = places_[x.place];
    const std::set<int64_t>& used = offsets[x.place];
    int64_t first = *used.begin();
    int64_t last = *used.rbegin();
    if (last - first >= std::ssize(used)) {
      const int lanes = lanes_of(place.dtype);
      first = x.index - (x.index - place.lowest) % lanes;
      last = std::min(first + lanes - 1, place.highest);
      if (std::distance(used.lower_bound(first), used.upper_bound(last)) == 1)
        first = last = x.index;
    }
    x = {load(place, first, last - first + 1), x.index - first};
  }
}

Reg Packer::widened(Reg x, int lanes) {
  std::vector<int> mask(lanes, -1);
  std::iota(mask.begin(), mask.begin() + out_.type_of(x).lanes, 0);
  return out_.shuffle(x, {}, mask);
}

Reg Packer::pack(const Elements& given) {
  Elements elements = given;
  load(elements);
  const auto count = static_cast<int>(elements.size());
  const Element& first = elements[0];
  if (count == 1) return out_.extract(first.reg, static_cast<int>(first.index));
  if (out_.type_of(first.reg).lanes == 1 && std::ranges::count(elements, first) == count) {
    return out_.splat(first.reg, count);
  }
  // A vector, and for each lane of the result which of its own belongs there, or -1.
  struct Part {
    Reg vector;
    std::vector<int> lanes;
  };
  std::vector<Part> parts;
  std::vector<uint64_t> bits(count);
  Part fixed{{}, std::vector<int>(count, -1)};
  Part loose{{}, std::vector<int>(count, -1)};
  for (int i = 0; i < count; ++i) {
    const auto& [reg, lane, place] = elements[i];
    if (const auto constant = out_.bits_of(reg)) {
      bits[i] = *constant;
      fixed.lanes[i] = i;
    } else if (out_.type_of(reg).lanes == 1) {
      loose.vector = out_.insert(loose.vector, count, reg, loose.lanes[i] = i);
    } else {
      auto part = std::ranges::find(parts, reg, &Part::vector);
      if (part == parts.end()) part = parts.insert(part, {reg, std::vector<int>(count, -1)});
      part->lanes[i] = static_cast<int>(lane);
    }
  }
  if (std::ranges::max(fixed.lanes) >= 0) {
    parts.push_back({out_.constants(dtype_of(first), bits), std::move(fixed.lanes)});
  }
  if (loose.vector) parts.push_back(std::move(loose));
  for (size_t next = 0; next + 1 < parts.size(); next += 2) {
    const Part a = parts[next];
    const Part b = parts[next + 1];
    const int width = std::max(out_.type_of(a.vector).lanes, out_.type_of(b.vector).lanes);
    Part both{{}, a.lanes};
    for (int i = 0; i < count; ++i) {
      if (b.lanes[i] >= 0) both.lanes[i] = width + b.lanes[i];
    }
    both.vector = out_.shuffle(widened(a.vector, width), widened(b.vector, width), both.lanes);
    for (int i = 0; i < count; ++i) both.lanes[i] = both.lanes[i] >= 0 ? i : -1;
    parts.push_back(std::move(both));
  }
  return out_.shuffle(parts.back().vector, {}, parts.back().lanes);
}

Regs Packer::pack(const Elements& elements, const Groups& groups) {
  Regs vectors;
  for (const std::vector<int>& group : groups) {
    Elements members;
    for (const int position : group) members.push_back(elements[position]);
    vectors.push_back(pack(members));
  }
  return vectors;
}

Elements Packer::unpack(std::span<const Reg> vectors, const Groups& groups) {
  Elements elements;
  for (size_t k = 0; k < groups.size(); ++k) {
    for (int64_t lane = 0; lane < std::ssize(groups[k]); ++lane) {
      const auto position = static_cast<size_t>(groups[k][lane]);
      elements.resize(std::max(elements.size(), position + 1));
      elements[position] = {vectors[k], lane};
    }
  }
  return elements;
}

Groups Packer::in_order(int64_t count, DType dtype, int64_t width) const {
  Groups groups;
  if (rows_in_lanes > 1 && count % rows_in_lanes == 0) {
    const int64_t each = count / rows_in_lanes;
    groups.resize(each);
    for (int position = 0; position < count; ++position)
      groups[position % each].push_back(position);
    return groups;
  }
  const int lanes = lanes_of(dtype);
  if (lanes % width == 0 || count <= lanes) width = count;
  for (int position = 0; position < count; ++position) {
    if (position % width % lanes == 0) groups.emplace_back();
    groups.back().push_back(position);
  }
  return groups;
}

std::optional<Groups> Packer::as_they_lie(const Elements& elements) const {
  Groups groups;
  std::map<Reg, size_t> numbers;
  for (int position = 0; position < std::ssize(elements); ++position) {
    const auto& [reg, lane, place] = elements[position];
    if (place >= 0 || out_.bits_of(reg)) return {};
    const auto [at, is_new] = numbers.try_emplace(reg, groups.size());
    if (is_new) groups.emplace_back(out_.type_of(reg).lanes, -1);
    if (std::exchange(groups[at->second][lane], position) >= 0) return {};
  }
  const auto has_gap = [](const std::vector<int>& group) { return std::ranges::min(group) < 0; };
  return std::ranges::any_of(groups, has_gap) ? std::nullopt : std::optional(groups);
}

Elements Packer::map(const std::vector<Elements>& operands, const Function& function,
                     const Groups& groups) {
  std::vector<Regs> packed;
  packed.reserve(operands.size());
  for (const Elements& operand : operands) packed.push_back(pack(operand, groups));
  Regs results;
  for (size_t k = 0; k < groups.size(); ++k) {
    Regs given;
    for (const Regs& vectors : packed) given.push_back(vectors[k]);
    results.push_back(function(given));
  }
  return unpack(results, groups);
}

Elements Packer::map(const std::vector<Elements>& operands, const Function& function,
                     bool is_cheap) {
  const size_t count = operands[0].size();
  if (count == 0) return {};
  DType widest = bool_;
  for (const Elements& operand : operands) {
    if (itemsize_of(dtype_of(operand[0])) > itemsize_of(widest)) widest = dtype_of(operand[0]);
  }
  Groups groups = in_order(static_cast<int64_t>(count), widest);
  const size_t most = is_cheap ? std::max(2 * groups.size(), std::min(count, most_loose_numbers))
                               : groups.size() + groups.size() / 2;
  Reg latest;
  for (const Elements& operand : operands) {
    const Reg made = std::ranges::max(operand, {}, &Element::reg).reg;
    if (made <= latest) continue;
    std::optional<Groups> own = as_they_lie(operand);
    if (!own || own->size() > (count > most_loose_numbers ? std::min(most, count / 2) : most))
      continue;
    groups = std::move(*own);
    latest = made;
  }
  return map(operands, function, groups);
}

Elements Packer::map(Opcode opcode, const Elements& a, const Elements& b) {
  return map({a, b}, [&](std::span<const Reg> x) { return out_.compute(opcode, x[0], x[1]); });
}

Elements Packer::converted(const Elements& elements, DType dtype) {
  if (elements.empty() || dtype_of(elements[0]) == dtype) return elements;
  // One that is repeated is converted once.
  Elements distinct;
  std::vector<int64_t> positions;
  std::map<Element, int64_t> seen;
  for (const Element& x : elements) {
    const auto [at, is_new] = seen.try_emplace(x, std::ssize(distinct));
    if (is_new) distinct.push_back(x);
    positions.push_back(at->second);
  }
  return picked(map({distinct}, [&](std::span<const Reg> x) { return out_.convert(x[0], dtype); }),
                positions);
}

Elements Packer::filled(int64_t count, double value, DType dtype) {
  return Elements(count, {out_.number(value, {strong_dtype_of(dtype)})});
}

Elements Packer::loaded(Elements elements) {
  Elements waiting;
  std::map<Element, int64_t> positions;
  for (const Element& x : elements) {
    const bool waits = x.place >= 0 && !places_[x.place].is_lasting;
    if (waits && positions.try_emplace(x, std::ssize(waiting)).second) waiting.push_back(x);
  }
  if (waiting.empty()) return elements;
  const Groups groups = in_order(std::ssize(waiting), dtype_of(waiting[0]));
  const Elements values = unpack(pack(waiting, groups), groups);
  for (Element& x : elements) {
    if (const auto found = positions.find(x); found != positions.end()) x = values[found->second];
  }
  return elements;
}

void Packer::store(const Elements& elements, Reg address, std::span<const int64_t> offsets) {
  if (elements.empty()) return;
  const DType dtype = dtype_of(elements[0]);
  std::vector<int> order(elements.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int position) { return offsets[position]; });
  Groups runs;
  for (const int position : order) {
    if (runs.empty() || std::ssize(runs.back()) == lanes_of(dtype) ||
        offsets[runs.back().back()] + 1 != offsets[position]) {
      runs.emplace_back();
    }
    runs.back().push_back(position);
  }
  const Regs vectors = pack(elements, runs);
  for (size_t k = 0; k < runs.size(); ++k) {
    out_.store(vectors[k], out_.advance(address, offsets[runs[k][0]] * itemsize_of(dtype)));
  }
}

}  // namespace jiffy::cpu::native
