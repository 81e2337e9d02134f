// The devices, and which of them runs a call.
#include "core/backend.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "core/host_detour.h"

namespace jiffy {
namespace {

constinit std::array<std::atomic<Backend*>, 256> backends = {};
constinit std::atomic<size_t> last_device{0};

[[noreturn]] void refuse_mixing(const char* operation, const Array& x, Device device) {
  fail<ValueError>(operation, ": an array of shape ", x.shape(), " is on ", name_of(device_of(x)),
                   ", but another is on ", name_of(device), ". Copy one to the other's device");
}

class TransferPlan final : public Plan {
 public:
  void run(const Call& call, Outputs outputs) const override {
    const Array& from = call.inputs[0];
    const Array& to = outputs[0];
    const auto bytes = static_cast<size_t>(to.size() * to.itemsize());
    if (is_on_host(from)) {
      return backend_of(device_of(to)).upload(to.block()->data, from.block()->data, bytes);
    }
    const Array stage = is_on_host(to) ? to : allocate(call.primitive.name, to.dtype(), to.shape());
    backend_of(device_of(from)).download(stage.block()->data, from.block()->data, bytes);
    if (!is_on_host(to)) {
      backend_of(device_of(to)).upload(to.block()->data, stage.block()->data, bytes);
    }
  }
};

// Null if the call is the core's to run.
Backend* implementer(const Call& call, Outputs outputs) {
  Backend& backend = backend_of(device_of(outputs[0]));
  return !call.primitive.is_transfer() && backend.implements(call, outputs) ? &backend : nullptr;
}

}  // namespace

Device add_backend(Backend& backend) {
  const size_t number = ++last_device;
  if (number >= backends.size()) fail<Error>("there are more than ", backends.size(), " devices");
  backends[number] = &backend;
  return static_cast<Device>(number);
}

Backend& backend_of(Device device) {
  if (device == Device::host) return host_backend;
  Backend* backend = backends[static_cast<size_t>(device)];
  if (backend == nullptr) fail<ValueError>("there is no device ", static_cast<int>(device));
  return *backend;
}

int device_count() { return static_cast<int>(std::min(last_device + 1, backends.size())); }

const char* name_of(Device device) { return backend_of(device).name(); }

Array allocate_on(Device device, const char* operation, DType dtype, Dims shape) {
  if (device == Device::host) return allocate(operation, dtype, shape);
  Backend& backend = backend_of(device);
  const int64_t bytes = checked_element_count(operation, shape, dtype) * itemsize_of(dtype);
  Array result(new_storage(dtype, shape, 0));
  Block& block = *result.block();
  set_device(block, device);
  if (bytes != 0) {
    block.data = backend.allocate(static_cast<size_t>(bytes));
    block.flags |= Block::owns_device_memory;
  }
  return result;
}

void check_readable_on(const char* operation, const Array& x, Device device) {
  if (device_of(x) != device && !is_host_scalar(x)) refuse_mixing(operation, x, device);
}

Device result_device(const Call& call, const Array* target) {
  if (call.primitive.is_transfer()) return call.device;
  Device device = target != nullptr ? device_of(*target) : call.device;
  for (int i = 0; i < call.inputs.size() && target == nullptr && device == Device::host; ++i) {
    device = device_of(call.inputs[i]);
  }
  for (int i = 0; i < call.inputs.size(); ++i) {
    const Array& x = call.inputs[i];
    if (device_of(x) == device || (is_host_scalar(x) && !call.primitive.updates_input(i))) continue;
    refuse_mixing(call.primitive.name, x, device);
  }
  return device;
}

bool has_work(const Call& call, Outputs outputs) {
  return std::ranges::any_of(outputs, &Array::size) || call.primitive.runs_when_empty();
}

std::unique_ptr<Plan> prepare(const Call& call, Outputs outputs) {
  if (Backend* backend = implementer(call, outputs)) return backend->prepare(call, outputs);
  if (call.primitive.is_transfer()) return std::make_unique<TransferPlan>();
  return std::make_unique<HostDetour>();
}

void run(const Call& call, Outputs outputs) {
  if (Backend* backend = implementer(call, outputs)) return backend->run(call, outputs);
  prepare(call, outputs)->run(call, outputs);
}

int64_t work_of(const Call& call, Outputs outputs) {
  if (call.primitive.is_transfer()) return outputs[0].size();
  Backend* backend = implementer(call, outputs);
  return (backend != nullptr ? *backend : host_backend).work(call, outputs);
}

}  // namespace jiffy
