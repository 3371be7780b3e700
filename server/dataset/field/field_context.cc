#include "server/dataset/field/field_context.h"

#include "server/convention/convention.h"

namespace shardfeed::server {

std::optional<Site> FieldSites::At(size_t object) const {
  if (is_attribute) return std::nullopt;
  const Node node = objects[object].node;
  std::optional<Site> site = MarkedSite(context.set, node, path);
  if (const std::optional<Node> sole = site || node.group == nullptr ? std::nullopt : node.file->SoleColumn()) {
    return MarkedSite(context.set, *sole, ".");
  }
  if (!site || !context.dataset.conventions || site->node.array == nullptr || site->node.attributes().empty()) {
    return site;
  }
  return Conventions().RoleOf(*site).instead.value_or(*site);
}

}  // namespace shardfeed::server
