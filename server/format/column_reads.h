#ifndef SHARDFEED_SERVER_FORMAT_COLUMN_READS_H_
#define SHARDFEED_SERVER_FORMAT_COLUMN_READS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "server/format/file_set.h"
#include "server/format/values.h"
#include "shardfeed/schema.h"

namespace shardfeed::server {

// "FILE: 'PATH'", to start an error with.
std::string Place(const Shard& file, absl::string_view path);

// "a/b" from "a" and "b", leaving out "" and ".".
std::string JoinPath(absl::string_view parent, absl::string_view child);

// Errors give the cause and the way out, but not the place.
absl::StatusOr<Column> ColumnOf(FileSet& files, const Found& found);

// The column at `path` below `from`, whose own path is `from_path`. Errors name the place.
absl::StatusOr<Column> FindColumn(FileSet& files, Node from, absl::string_view from_path, absl::string_view path);

// A kUtf32 value of the column, in UTF-8. Errors name the array.
absl::StatusOr<std::string> Utf32ValueAt(const Column& column, const std::byte* value);

// Each reads a whole column, in C order, for use in describing a dataset. Errors name the array.
absl::StatusOr<std::vector<uint64_t>> ReadCounts(const Column& column);
absl::StatusOr<std::vector<double>> ReadDoubles(const Column& column);
absl::StatusOr<std::vector<std::string>> ReadStrings(const Column& column);

// These hold only a part of it at a time. A variable value's length counts its numbers, bytes or items.
absl::Status ForEachCount(const Column& column, absl::FunctionRef<void(uint64_t)> use);
absl::Status ForEachLength(const Column& column, absl::FunctionRef<void(uint64_t)> use);

// The same, and gives kUnreadLength for what is damaged or null.
inline constexpr uint32_t kUnreadLength = UINT32_MAX;
absl::Status ForEachLengthAroundDamage(const Column& column, absl::FunctionRef<void(uint64_t)> use);

// Reads whole units from that of the first of `rows` on: a few MiB, and no more than cover `rows`. Returns their rows.
absl::StatusOr<Run> ReadPart(const Column& column, Run rows, Values& out);
// Of elements that hold strings.
absl::Status AppendStrings(const Column& column, std::span<const std::byte> elements,
                           std::vector<std::string>& strings);

// The attributes that can be read, their names after `prefix`. Those past `room` bytes are left out, and the rest are
// taken from it.
std::vector<Attribute> ReadAttributes(Node node, absl::string_view prefix, uint64_t& room);

inline bool HasAttribute(Node node, absl::string_view name) { return FindEntry(node.attributes(), name) != nullptr; }

// The text of an attribute, or "" if there is no such text.
std::string TextAttribute(Node node, absl::string_view name);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_COLUMN_READS_H_
