// Taking a draw's part of a generator's stream, and generators on other devices.
#pragma once

#include <concepts>

#include "jiffy/random.h"
#include "primitives/random.h"

namespace jiffy {

/// Where its state is, and so where its draws are made.
Device device_of(const random::Generator& generator);

/// `generator` if it is on `device`, and otherwise a copy there that continues from the same place.
random::Generator to_device(const random::Generator& generator, Device device);

}  // namespace jiffy

namespace jiffy::random {

/// A draw of a standard distribution. Under `vmap` each row has its own.
Array draw_standard(const primitives::Draw& draw, const Array& state, Dims shape, DType dtype,
                    primitives::DrawParams params = {});

/// An array that holds a ticket for `count` positions. Under `vmap` each row has its own.
Array reserve(const Array& state, int64_t count);

/// A draw of any other, with a position for each element. The shape has been checked.
Array draw_variates(const primitives::Draw& draw, const Array& state, Dims shape, DType dtype,
                    const std::same_as<Array> auto&... parameters) {
  const Array ticket = reserve(state, element_count(shape));
  return draw.bind({&ticket, &parameters...}, dtype, shape);
}

}  // namespace jiffy::random
