#include "server/convention/scaling.h"

#include <algorithm>
#include <array>

#include "common/status.h"
#include "server/format/numbers.h"

namespace shardfeed::server {

void Scaling::Apply(DType stored, std::span<double> numbers) const {
  const auto as_stored = [stored](double number) {
    return stored == DType::kFloat32 && std::abs(number) < 0x1p128 ? static_cast<float>(number) : number;
  };
  for (size_t i = 0; i < numbers.size() && wrap != 0; ++i) numbers[i] += numbers[i] < 0 ? wrap : 0;
  for (const std::vector<double>* missing : {&fills, &default_fills}) {
    for (const double fill : *missing) std::ranges::replace(numbers, as_stored(fill), std::nan(""));
  }
  if (const double low = as_stored(least), high = as_stored(most); std::isfinite(low) || std::isfinite(high)) {
    std::ranges::replace_if(
        numbers, [=](double number) { return number < low || number > high; }, std::nan(""));
  }
  for (double& number : numbers) number = number * scale + offset;
}

absl::Status Scaling::Unpack(DType from, std::span<const std::byte> in, DType to, std::byte* out) const {
  if (from == to && *this == Scaling()) {
    std::ranges::copy(in, out);
    return absl::OkStatus();
  }
  std::array<double, 512> values{};
  auto* const bytes = reinterpret_cast<std::byte*>(values.data());
  const size_t count = in.size() / DTypeSize(from);
  for (size_t first = 0; first < count; first += values.size()) {
    const size_t part = std::min(values.size(), count - first);
    SF_RETURN_IF_ERROR(CastNumbers(from, &in[first * DTypeSize(from)], part, DType::kFloat64, bytes));
    Apply(from, std::span(values).first(part));
    SF_RETURN_IF_ERROR(CastNumbers(DType::kFloat64, bytes, part, to, out + first * DTypeSize(to)));
  }
  return absl::OkStatus();
}

}  // namespace shardfeed::server
