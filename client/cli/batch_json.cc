#include "client/cli/batch_json.h"

#include <libdeflate.h>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/text.h"

namespace shardfeed {

std::string BatchJson(const Batch& batch, bool with_values) {
  const bool is_in_order = !batch.state.empty();  // One that was fetched by its ids is not.
  std::string out = "{";
  if (is_in_order) absl::StrAppend(&out, R"("epoch":)", batch.epoch, R"(,"step":)", batch.step, ",");
  absl::StrAppend(&out, R"("ids":[)", absl::StrJoin(batch.ids, ","), R"(],"valid":)", batch.valid);
  if (is_in_order) absl::StrAppend(&out, R"(,"state":)", DoubleQuoted(batch.state));
  if (!batch.sources.empty()) absl::StrAppend(&out, R"(,"sources":[)", absl::StrJoin(batch.sources, ","), "]");
  if (!batch.draws.empty()) absl::StrAppend(&out, R"(,"draws":[)", absl::StrJoin(batch.draws, ","), "]");
  out += R"(,"fields":{)";
  for (const auto& [name, tensor, step_tokens] : batch.fields) {
    const std::span<const std::byte> bytes = tensor.bytes();
    absl::StrAppend(&out, &name == &batch.fields[0].name ? "" : ",", DoubleQuoted(name), R"(:{"dtype":")",
                    DTypeName(tensor.dtype()), R"(","shape":[)", absl::StrJoin(tensor.shape(), ","), R"(],"crc32":)",
                    libdeflate_crc32(0, bytes.data(), bytes.size()));
    if (step_tokens) absl::StrAppend(&out, R"(,"step_tokens":)", *step_tokens);
    if (with_values) {
      absl::StrAppend(&out, R"(,"base64":")",
                      absl::Base64Escape({reinterpret_cast<const char*>(bytes.data()), bytes.size()}), "\"");
      if (const auto strings = tensor.strings(); strings.ok()) {
        const auto append_size = [](std::string* text, absl::string_view value) {
          absl::StrAppend(text, value.size());
        };
        absl::StrAppend(&out, R"(,"sizes":[)", absl::StrJoin(*strings, ",", append_size), "]");
      }
    }
    out += '}';
  }
  return out + "}}\n";
}

}  // namespace shardfeed
