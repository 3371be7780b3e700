#ifndef SHARDFEED_SERVER_STORAGE_JSON_H_
#define SHARDFEED_SERVER_STORAGE_JSON_H_

#include <simdjson.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"

namespace shardfeed::server {

// A value in a small document. Asking for what is not there gives a value that is empty in every way.
class Json {
 public:
  // The parser outlives it, and all that come from it.
  Json(simdjson::dom::parser& parser, const std::string& text) : value_(parser.parse(text)) {}

  Json operator[](const char* key) const { return Json(value_[key]); }

  bool exists() const { return value_.error() == simdjson::SUCCESS && !value_.is_null(); }
  bool is_text() const { return value_.is_string(); }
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

  // For bool, int64_t, uint64_t and double.
  template <typename T>
  std::optional<T> As() const {
    T value{};
    return value_.get(value) == simdjson::SUCCESS ? std::optional(value) : std::nullopt;
  }

  std::string ToString() const {
    return value_.error() == simdjson::SUCCESS ? simdjson::minify(value_.value_unsafe()) : "";
  }

  std::vector<std::pair<std::string, Json>> Members() const {
    std::vector<std::pair<std::string, Json>> members;
    if (simdjson::dom::object object; value_.get(object) == simdjson::SUCCESS) {
      for (const auto [key, value] : object) members.emplace_back(key, Of(value));
    }
    return members;
  }

  std::vector<Json> Items() const {
    std::vector<Json> items;
    if (simdjson::dom::array list; value_.get(list) == simdjson::SUCCESS) {
      for (const simdjson::dom::element item : list) items.push_back(Of(item));
    }
    return items;
  }

 private:
  using Value = simdjson::simdjson_result<simdjson::dom::element>;

  explicit Json(Value value) : value_(value) {}

  static Json Of(const simdjson::dom::element& element) { return Json(Value(simdjson::dom::element(element))); }

  Value value_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STORAGE_JSON_H_
