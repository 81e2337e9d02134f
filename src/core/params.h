// A primitive's parameters: a small struct with named fields, and the form in which calls carry it.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>

#include "core/shape.h"

namespace jiffy {

/// An aggregate of up to six numbers, bools, enums or arrays of them, whose `names` lists them in
/// order. A field whose name ends in "axes" is an `AxisMask`.
template <class T>
concept ParamStruct = std::is_trivially_copyable_v<T> && requires {
  T::names.size();
};

struct NoParams {
  static constexpr std::array<std::string_view, 0> names = {};
};

/// Calls `visit` with all the fields. It does not compile if `names` has the wrong length.
template <class T, class Visit>
[[gnu::always_inline]] inline void visit_fields(T& params, const Visit& visit) {
  constexpr size_t count = T::names.size();
  if constexpr (count == 1) {
    auto& [a] = params;
    visit(a);
  } else if constexpr (count == 2) {
    auto& [a, b] = params;
    visit(a, b);
  } else if constexpr (count == 3) {
    auto& [a, b, c] = params;
    visit(a, b, c);
  } else if constexpr (count == 4) {
    auto& [a, b, c, d] = params;
    visit(a, b, c, d);
  } else if constexpr (count == 5) {
    auto& [a, b, c, d, e] = params;
    visit(a, b, c, d, e);
  } else if constexpr (count != 0) {
    auto& [a, b, c, d, e, f] = params;
    visit(a, b, c, d, e, f);
  }
}

/// Holds any such struct. Its padding is zero, so equal bits mean equal parameters.
///
/// It is read as it was written, a field at a time. A load that spanned several recent
/// stores would wait for them all, which costs a tiny call several nanoseconds.
class Params {
 public:
  using Words = std::array<int64_t, 5>;

  Params() = default;

  template <ParamStruct T>
  [[gnu::always_inline]] Params(const T& params) {
    static_assert(sizeof(T) <= sizeof(Words));
    const auto store = [&]<class Field>(const Field& field) {
      char* bytes = reinterpret_cast<char*>(words_.data());
      std::memcpy(bytes + offset_of(field, params), static_cast<const void*>(&field),
                  sizeof(Field));
    };
    visit_fields(params, [&](const auto&... fields) { (store(fields), ...); });
  }

  template <ParamStruct T>
  [[gnu::always_inline]] T as() const {
    T params = {};
    const auto load = [&]<class Field>(Field& field) {
      const char* bytes = reinterpret_cast<const char*>(words_.data());
      std::memcpy(static_cast<void*>(&field), bytes + offset_of(field, params), sizeof(Field));
    };
    visit_fields(params, [&](auto&... fields) { (load(fields), ...); });
    return params;
  }

  const Words& words() const { return words_; }
  bool operator==(const Params& other) const = default;

 private:
  static size_t offset_of(const auto& field, const auto& params) {
    return reinterpret_cast<const char*>(&field) - reinterpret_cast<const char*>(&params);
  }

  Words words_ = {};
};

namespace detail {

/// An enum reads as its `name_of`, if it has one.
template <class T>
std::string describe_field(std::string_view name, const T& value) {
  if constexpr (std::is_same_v<T, bool>) {
    return value ? "true" : "false";
  } else if constexpr (requires { name_of(value); }) {
    return join({name_of(value)});
  } else if constexpr (std::is_enum_v<T>) {
    return join({static_cast<int64_t>(value)});
  } else if constexpr (std::is_same_v<T, AxisMask>) {
    return name.ends_with("axes") ? join({list_axes(value)}) : join({value});
  } else if constexpr (std::is_arithmetic_v<T>) {
    return join({value});
  } else {
    std::string text;
    for (const auto& item : value) text += (text.empty() ? "" : ", ") + describe_field(name, item);
    return "(" + text + ")";
  }
}

}  // namespace detail

/// As in "axes=(0, 2), computed=float32".
template <ParamStruct T>
std::string describe_fields(const T& params) {
  std::string text;
  auto name = T::names.begin();
  const auto add = [&](const auto& field) {
    text += join({text.empty() ? "" : ", ", *name, "=", detail::describe_field(*name, field)});
    ++name;
  };
  visit_fields(params, [&](const auto&... fields) { (add(fields), ...); });
  return text;
}

}  // namespace jiffy
