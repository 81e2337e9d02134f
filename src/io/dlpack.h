// The structs of DLPack 1, through which array libraries lend each other memory. The names are
// ours, but the layout and the numbers are its ABI.
#pragma once

#include <cstddef>
#include <cstdint>

#include "jiffy/dtype.h"

namespace jiffy::dlpack {

inline constexpr uint32_t major_version = 1;

enum DeviceType : int32_t { cpu = 1, pinned_by_cuda = 3, pinned_by_rocm = 11 };

enum TypeCode : uint8_t {
  signed_code = 0,
  unsigned_code = 1,
  float_code = 2,
  bfloat_code = 4,
  complex_code = 5,
  bool_code = 6,
};

struct ElementType {
  uint8_t code;
  uint8_t bits;
  uint16_t lanes;

  bool operator==(const ElementType&) const = default;
};

struct Tensor {
  void* data;
  int32_t device_type;
  int32_t device_number;
  int32_t ndim;
  ElementType type;
  int64_t* shape;
  int64_t* strides;  // in elements; null for row-major order
  uint64_t byte_offset;
};

/// What was exchanged before version 1.
struct LegacyTensor {
  static constexpr auto capsule_name = "dltensor";
  static constexpr auto used_capsule_name = "used_dltensor";

  Tensor tensor;
  void* context;
  void (*deleter)(LegacyTensor*);
};

struct VersionedTensor {
  static constexpr auto capsule_name = "dltensor_versioned";
  static constexpr auto used_capsule_name = "used_dltensor_versioned";
  static constexpr uint64_t read_only = 1;
  static constexpr uint64_t copied = 2;

  uint32_t major;
  uint32_t minor;
  void* context;
  void (*deleter)(VersionedTensor*);
  uint64_t flags;
  Tensor tensor;
};

static_assert(sizeof(Tensor) == 48 && offsetof(VersionedTensor, tensor) == 32);

constexpr ElementType element_type_of(DType dtype) {
  const TypeCode code = dtype == bool_                                           ? bool_code
                        : dtype == bfloat16                                      ? bfloat_code
                        : is_complex(dtype)                                      ? complex_code
                        : is_floating(dtype)                                     ? float_code
                        : detail::kind_of(dtype) == detail::Kind::signed_integer ? signed_code
                                                                                 : unsigned_code;
  return {code, static_cast<uint8_t>(8 * itemsize_of(dtype)), 1};
}

}  // namespace jiffy::dlpack
