#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/text.h"
#include "server/config/config.h"
#include "server/format/formats.h"
#include "server/storage/url.h"

namespace shardfeed::server {
namespace {

std::string Key(absl::string_view name) {
  const auto is_bare = [](char letter) { return absl::ascii_isalnum(letter) || letter == '_' || letter == '-'; };
  return !name.empty() && std::all_of(name.begin(), name.end(), is_bare) ? std::string(name) : DoubleQuoted(name);
}

std::string FormatField(const FieldConfig& field) {
  std::vector<std::string> settings;
  if (field.path || !field.attribute) settings.push_back("path = " + DoubleQuoted(field.Path()));
  if (field.attribute) settings.push_back("attribute = " + DoubleQuoted(*field.attribute));
  if (!field.ragged.empty()) settings.push_back(absl::StrCat("ragged = [", absl::StrJoin(field.ragged, ", "), "]"));
  if (field.axis != 0) settings.push_back(absl::StrCat("axis = ", field.axis));
  if (field.offsets) settings.push_back("offsets = " + DoubleQuoted(*field.offsets));
  if (field.unpack) settings.emplace_back("unpack = true");
  return absl::StrCat("fields.", Key(field.name), " = { ", absl::StrJoin(settings, ", "), " }\n");
}

}  // namespace

std::string FormatDatasetConfig(const DatasetConfig& config) {
  const auto append_string = [](std::string* out, const std::string& text) {
    *out += DoubleQuoted(WithoutSecrets(text));
  };
  std::string out = absl::StrCat("[dataset.", Key(config.name), "]\nfiles = [",
                                 absl::StrJoin(config.patterns.files, ", ", append_string), "]\n");
  if (config.options.format) {
    absl::StrAppend(&out, "format = ", DoubleQuoted(FormatOf(*config.options.format).name()), "\n");
  }
  if (config.options.dtype) absl::StrAppend(&out, "dtype = ", DoubleQuoted(config.options.dtype->ToString()), "\n");
  if (config.layout) absl::StrAppend(&out, "layout = ", DoubleQuoted(LayoutName(*config.layout)), "\n");
  if (config.objects) absl::StrAppend(&out, "objects = ", DoubleQuoted(*config.objects), "\n");
  if (config.window.length) absl::StrAppend(&out, "window = { length = ", *config.window.length, ", stride = 1 }\n");
  for (const FieldConfig& field : config.fields) out += FormatField(field);
  for (const auto& [name, subset] : config.subsets) {
    if (subset.list) absl::StrAppend(&out, "subsets.", Key(name), " = { list = ", DoubleQuoted(*subset.list), " }\n");
  }
  return out;
}

}  // namespace shardfeed::server
