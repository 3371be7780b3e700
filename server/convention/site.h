#ifndef SHARDFEED_SERVER_CONVENTION_SITE_H_
#define SHARDFEED_SERVER_CONVENTION_SITE_H_

#include <optional>
#include <string>
#include <vector>

#include "server/format/column_reads.h"

namespace shardfeed::server {

// An array or a group, with what lies around it. A convention goes by both.
struct Site {
  // Nothing if the path leads nowhere.
  static std::optional<Site> Of(FileSet& set, Node object, absl::string_view path);

  std::optional<Site> Sibling(absl::string_view other) const;
  std::optional<Site> InObject(absl::string_view other) const { return Of(*set, object, other); }
  Node root() const { return Node::Root(*node.file); }

  // Nothing unless it is an array that can be read.
  std::optional<Column> AsColumn() const;

  // Of its attributes. Each is empty where there is none of that type.
  bool Has(absl::string_view attribute) const { return HasAttribute(node, attribute); }
  std::string Text(absl::string_view attribute) const { return TextAttribute(node, attribute); }
  std::vector<std::string> Texts(absl::string_view attribute) const;
  std::vector<double> Numbers(absl::string_view attribute) const;
  std::optional<Column> Attribute(absl::string_view attribute) const;

  FileSet* set;
  Node object;
  std::string folder;  // The path from `object` to `parent`.
  Node parent;
  std::string name;  // Empty if it is the object itself.
  Node node;
  std::string member;  // Of a compound array.
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_CONVENTION_SITE_H_
