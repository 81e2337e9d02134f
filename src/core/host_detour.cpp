#include "core/host_detour.h"

#include <algorithm>
#include <vector>

namespace jiffy {
namespace {

// A stretch of the device's memory, and its copy. Arrays that overlap share one, and so overlap on
// the host in the same way.
struct Mirror {
  std::byte* on_device(uintptr_t address) const { return first + (address - range.begin); }
  std::byte* on_host(uintptr_t address) const {
    return copy.block()->data + range.begin % pool::alignment + (address - range.begin);
  }

  AddressRange range;
  std::byte* first;
  Array copy = {};
};

bool is_mirrored(const Array& x) { return !is_on_host(x) && x.size() > 0; }

std::vector<Mirror> download_all(Backend& backend, const char* operation,
                                 const Inputs::List& arrays) {
  std::vector<Mirror> parts;
  for (const Array* x : arrays) {
    if (!is_mirrored(*x)) continue;
    const AddressRange range = address_range(*x);
    parts.push_back({range, x->block()->data - (address_of(*x) - range.begin)});
  }
  std::ranges::sort(parts, {}, [](const Mirror& part) { return part.range.begin; });
  std::vector<Mirror> mirrors;
  for (const Mirror& part : parts) {
    if (mirrors.empty() || part.range.begin >= mirrors.back().range.end) mirrors.push_back(part);
    mirrors.back().range.end = std::max(mirrors.back().range.end, part.range.end);
  }
  for (Mirror& mirror : mirrors) {
    const auto [begin, end] = mirror.range;
    mirror.copy = allocate(operation, uint8, {static_cast<int64_t>(end - begin + pool::alignment)});
    backend.download(mirror.on_host(begin), mirror.first, end - begin);
  }
  return mirrors;
}

const Mirror& mirror_of(const std::vector<Mirror>& mirrors, const Array& x) {
  return *std::ranges::upper_bound(mirrors, address_of(x), {},
                                   [](const Mirror& mirror) { return mirror.range.end; });
}

// Uploads the elements of `x` and nothing between them, which another thread may be writing.
void upload_elements(Backend& backend, const Mirror& mirror, const Array& x) {
  std::vector<std::pair<int64_t, int64_t>> axes;  // Each is a step in bytes, and an extent.
  for (int axis = 0; axis < x.ndim(); ++axis) {
    axes.emplace_back(std::abs(x.strides()[axis]) * x.itemsize(), x.shape()[axis]);
  }
  std::ranges::sort(axes);
  int64_t run = x.itemsize();
  int64_t run_count = 1;
  auto outer = axes.begin();
  for (; outer != axes.end() && outer->first <= run; ++outer) {
    run += outer->first * (outer->second - 1);
  }
  for (auto axis = outer; axis != axes.end(); ++axis) run_count *= axis->second;
  const uintptr_t lowest = address_range(x).begin;
  for (int64_t i = 0; i < run_count; ++i) {
    uintptr_t address = lowest;
    int64_t rest = i;
    for (auto axis = outer; axis != axes.end(); rest /= axis++->second) {
      address += rest % axis->second * axis->first;
    }
    backend.upload(mirror.on_device(address), mirror.on_host(address), run);
  }
}

}  // namespace

void HostDetour::run(const Call& call, Outputs outputs) const {
  Backend& backend = backend_of(device_of(outputs[0]));
  const int input_count = call.inputs.size();
  Inputs::List arrays;
  for (int i = 0; i < input_count; ++i) arrays.push_back(&call.inputs[i]);
  for (const Array& out : outputs) arrays.push_back(&out);
  const std::vector<Mirror> mirrors = download_all(backend, call.primitive.name, arrays);

  std::vector<Array> copies;
  for (const Array* x : arrays) {
    std::byte* data = is_mirrored(*x) ? mirror_of(mirrors, *x).on_host(address_of(*x)) : nullptr;
    copies.push_back(is_on_host(*x) ? *x
                                    : wrap_foreign(data, x->dtype(), x->shape(), x->strides(), true,
                                                   std::make_unique<ForeignMemory>()));
  }
  const std::span<const Array> on_host = copies;
  host_backend.run(call.with(Inputs::list_of(on_host.first(input_count))),
                   on_host.subspan(input_count));

  for (int i = 0; i < arrays.size(); ++i) {
    const Array& x = *arrays[i];
    if (!is_mirrored(x) || (i < input_count && !call.primitive.updates_input(i))) continue;
    upload_elements(backend, mirror_of(mirrors, x), x);
  }
}

}  // namespace jiffy
