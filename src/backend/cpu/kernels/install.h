// How each instruction set's kernels get into the table.
#pragma once

#include <type_traits>

#include "backend/cpu/kernels/table.h"
#include "core/element_types.h"
#include "core/isa.h"

namespace jiffy::kernels::JIFFY_ISA {

/// The baseline has a kernel for every dtype. A wide set replaces those for the dtypes where that
/// is worth its build time.
template <class T>
inline constexpr bool is_built =
#ifdef __AVX2__
    std::is_floating_point_v<T> || std::is_same_v<T, bool> || std::is_same_v<T, int32_t> ||
    std::is_same_v<T, int64_t>;
#else
    true;
#endif

template <class T>
inline constexpr int slot = detail::ordinal(dtype_of<T>);

void install_elementwise(Table& table);
void install_copy(Table& table);
void install_reduce(Table& table);
void install_scan(Table& table);
void install_softmax(Table& table);
void install_matmul(MatmulKernels& table);
void install_convolution(Table& table);
void install_sort(Table& table);
void install_update(Table& table);
void install_philox(Table& table);
void install_probes(Table& table);

}  // namespace jiffy::kernels::JIFFY_ISA
