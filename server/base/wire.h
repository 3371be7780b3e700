// A compact encoding for structures that only this build reads back: caches and messages to helpers.
//
// It covers integers, enumerations, strings, vectors and any struct with a member
// `auto Fields() { return std::tie(...); }`. Decoding never reads out of bounds and allocates in proportion to its
// input, but does not check what the values mean.
#ifndef SHARDFEED_SERVER_BASE_WIRE_H_
#define SHARDFEED_SERVER_BASE_WIRE_H_

#include <cstdint>
#include <string>
#include <tuple>
#include <type_traits>

#include "absl/strings/string_view.h"

namespace shardfeed::server {

void PutVarint(uint64_t value, std::string& out);

// False if the number is cut short or too long.
bool TakeVarint(absl::string_view& in, uint64_t& value);

template <typename T>
void PutWire(const T& value, std::string& out) {
  if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
    PutVarint(static_cast<uint64_t>(value), out);
  } else if constexpr (std::is_same_v<T, std::string>) {
    PutVarint(value.size(), out);
    out += value;
  } else if constexpr (requires { value.size(); }) {
    PutVarint(value.size(), out);
    for (const auto& item : value) PutWire(item, out);
  } else {
    std::apply([&](const auto&... fields) { (PutWire(fields, out), ...); }, const_cast<T&>(value).Fields());
  }
}

template <typename T>
bool TakeWire(absl::string_view& in, T& value) {
  uint64_t number = 0;
  if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
    if (!TakeVarint(in, number)) return false;
    value = static_cast<T>(number);
    return static_cast<uint64_t>(value) == number;
  } else if constexpr (requires { value.size(); }) {
    if (!TakeVarint(in, number) || number > in.size()) return false;
    value.clear();
    if constexpr (std::is_same_v<T, std::string>) {
      value.assign(in.data(), number);
      in.remove_prefix(number);
    } else {
      value.reserve(number);
      while (value.size() < number) {
        if (!TakeWire(in, value.emplace_back())) return false;
      }
    }
    return true;
  } else {
    return std::apply([&](auto&... fields) { return (TakeWire(in, fields) && ...); }, value.Fields());
  }
}

template <typename T>
std::string ToWire(const T& value) {
  std::string out;
  PutWire(value, out);
  return out;
}

// False unless `in` is exactly one T.
template <typename T>
bool FromWire(absl::string_view in, T& value) {
  return TakeWire(in, value) && in.empty();
}

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_BASE_WIRE_H_
