#include "proto/json.h"

#include <google/protobuf/util/json_util.h>

namespace shardfeed {

std::optional<std::string> ToJson(const google::protobuf::Message& message, JsonKeys keys) {
  google::protobuf::util::JsonPrintOptions options;
  options.preserve_proto_field_names = keys == JsonKeys::kAsDeclared;
  std::string json;
  if (!google::protobuf::util::MessageToJsonString(message, &json, options).ok()) return std::nullopt;
  return json;
}

}  // namespace shardfeed
