#ifndef SHARDFEED_PROTO_JSON_H_
#define SHARDFEED_PROTO_JSON_H_

#include <google/protobuf/message.h>

#include <cstdint>
#include <optional>
#include <string>

namespace shardfeed {

enum class JsonKeys : uint8_t { kCamelCase, kAsDeclared };

// Nothing if protobuf can't print it.
std::optional<std::string> ToJson(const google::protobuf::Message& message, JsonKeys keys);

}  // namespace shardfeed

#endif  // SHARDFEED_PROTO_JSON_H_
