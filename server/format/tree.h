// What a file holds, by name: groups and arrays, in flat vectors so that a million objects stay small.
#ifndef SHARDFEED_SERVER_FORMAT_TREE_H_
#define SHARDFEED_SERVER_FORMAT_TREE_H_

#include <cstdint>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "absl/strings/string_view.h"
#include "server/format/type.h"

namespace shardfeed::server {

// Consecutive items of a vector.
struct Slice {
  uint32_t first = 0;
  uint32_t count = 0;

  bool IsWithin(uint64_t size) const { return uint64_t{first} + count <= size; }

  template <typename T>
  std::span<const T> of(const std::vector<T>& table) const {
    return std::span(table).subspan(first, count);
  }
  auto Fields() { return std::tie(first, count); }
};

// A dataset, an attribute, or a column of a table.
struct Array {
  Shape shape;
  Slice attributes;

  auto Fields() { return std::tie(shape, attributes); }
};

struct Group {
  Slice children;
  Slice attributes;

  auto Fields() { return std::tie(children, attributes); }
};

// The name of an attribute whose problem says why an object's attributes could not all be listed.
inline constexpr char kUnlistedAttributes[] = "";

// A name in a group, or an attribute's. Those of one slice are sorted by byte.
struct Entry {
  enum class Kind : uint8_t { kGroup, kArray, kLink };

  std::string name;
  Kind kind = Kind::kArray;
  uint32_t target = 0;  // In Tree::groups, arrays or links.

  auto Fields() { return std::tie(name, kind, target); }
};

struct Link {
  std::string file;  // As stored; empty for this file.
  std::string path;

  auto Fields() { return std::tie(file, path); }
};

struct Tree {
  std::vector<Group> groups;  // The root is the first.
  std::vector<Array> arrays;
  std::vector<Entry> entries;
  std::vector<Link> links;
  uint64_t checksum = 0;  // Of the file's contents, or of some of them. Part of the fingerprint.

  // Makes the entries the root's children. A table has no other group, and its columns' names may hold slashes.
  void FinishTable();

  // Whether every slice and target is within bounds.
  bool IsValid() const;

  auto Fields() { return std::tie(groups, arrays, entries, links, checksum); }
};

// Null if there is no such entry.
const Entry* FindEntry(std::span<const Entry> entries, absl::string_view name);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_TREE_H_
