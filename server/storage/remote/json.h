#ifndef SHARDFEED_SERVER_STORAGE_REMOTE_JSON_H_
#define SHARDFEED_SERVER_STORAGE_REMOTE_JSON_H_

#include <simdjson.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"

namespace shardfeed::server {

// A value in what a service has answered. Asking for what is not there gives a value that is empty in every way.
class Json {
 public:
  // The parser outlives it, and all that come from it.
  Json(simdjson::dom::parser& parser, const std::string& text) : value_(parser.parse(text)) {}

  Json operator[](const char* key) const { return Json(value_[key]); }

  bool is_object() const { return value_.is_object(); }
  bool is_list() const { return value_.is_array(); }

  std::string Text() const {
    std::string_view text;
    return value_.get(text) == simdjson::SUCCESS ? std::string(text) : "";
  }

  // It may be written as a string.
  std::optional<uint64_t> Count() const {
    uint64_t count = 0;
    return value_.get(count) == simdjson::SUCCESS || absl::SimpleAtoi(Text(), &count) ? std::optional(count)
                                                                                      : std::nullopt;
  }

  std::vector<Json> Items() const {
    std::vector<Json> items;
    if (simdjson::dom::array list; value_.get(list) == simdjson::SUCCESS) {
      for (simdjson::dom::element item : list)
        items.push_back(Json(Value(std::move(item))));  // NOLINT(performance-move-const-arg): it takes no other.
    }
    return items;
  }

 private:
  using Value = simdjson::simdjson_result<simdjson::dom::element>;

  explicit Json(Value value) : value_(value) {}

  Value value_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_REMOTE_JSON_H_
