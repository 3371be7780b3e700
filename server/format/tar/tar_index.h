#ifndef SHARDFEED_SERVER_FORMAT_TAR_TAR_INDEX_H_
#define SHARDFEED_SERVER_FORMAT_TAR_TAR_INDEX_H_

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "server/base/table.h"
#include "server/format/format.h"
#include "server/format/text/text_index.h"

namespace shardfeed::server {

// Where a column's cells come from.
struct TarColumn {
  enum class Kind : uint8_t { kKey, kBytes, kText, kInteger, kJson, kJsonKey };

  Kind kind = Kind::kBytes;
  uint32_t owner = 0;  // The column of the members that it is read from: itself, unless it is a key within them.
  std::string path;    // Of such a key.

  auto Fields() { return std::tie(kind, owner, path); }
};

// A tar's members, grouped into samples as WebDataset groups them. A sighting's line is its sample's row.
struct TarIndex {
  struct Sample {
    uint64_t first_member;
    uint64_t key_start;
  };

  struct Member {
    ByteSpan bytes;
    uint64_t column;
  };

  // One pass over the headers, and over the members that hold integers or JSON. Errors name the file.
  static absl::StatusOr<TarIndex> Build(const Opening& opening, TextIndex& survey);

  std::string Save() const;
  static std::optional<TarIndex> Load(const Opening& opening, absl::string_view saved, const TextIndex& survey);

  absl::string_view KeyOf(uint64_t row) const;

  // Null if the sample has none.
  const Member* MemberOf(uint64_t row, uint64_t column) const;

  std::vector<TarColumn> columns;
  uint64_t left_out = 0;  // Members that belong to no sample.
  std::string first_left_out;
  Table<Sample> samples;  // And where the last ends.
  Table<Member> members;
  Table<char> keys;
};

// The JSON object that a member holds; empty if it holds something else.
absl::string_view JsonObjectIn(absl::string_view contents);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_TAR_TAR_INDEX_H_
