#ifndef SHARDFEED_SERVER_STREAM_SOURCE_EXPANDED_FILES_H_
#define SHARDFEED_SERVER_STREAM_SOURCE_EXPANDED_FILES_H_

#include <map>
#include <memory>
#include <vector>

#include "absl/status/status.h"
#include "server/batch/units.h"
#include "server/plan/schedule.h"
#include "server/stream/source/shared_order.h"
#include "server/view/view.h"

namespace shardfeed::server {

// Keeps the compressed files that one stream is in expanded in the disk cache, and has the next ones expanded ahead.
// With the shard shuffle those are groups, with none single files, and else all of them. One thread at a time.
class ExpandedFiles {
 public:
  // `schedule` has a batch.
  ExpandedFiles(std::shared_ptr<const ResolvedView> view, std::shared_ptr<SharedOrder> order, const Schedule& schedule);

  // Call it first. It fails if the disk cache is too small for the order.
  absl::Status Begin();

  // The stream may read `count` positions from `first` on. A file for which there is no room is expanded when it is
  // read.
  void MoveTo(Cursor first, uint64_t count) { Keep(first, count).IgnoreError(); }

 private:
  struct Group {
    std::shared_ptr<const Epoch> epoch;
    size_t number;
    bool is_next;
    bool operator==(const Group&) const = default;
  };

  absl::Status Keep(Cursor first, uint64_t count);
  std::vector<Group> GroupsFor(Cursor first, uint64_t count) const;
  std::vector<const ByteSource*> CopiesOf(const Group& group) const;
  std::vector<const ByteSource*> CopiesAt(IdRange places) const;
  uint64_t MostBytes() const;

  const std::shared_ptr<const ResolvedView> view_;
  const std::shared_ptr<SharedOrder> order_;
  const Shuffle shuffle_;
  const std::vector<uint64_t> lanes_;
  const Cursor start_;
  const Cursor end_;
  std::vector<Group> groups_;
  std::map<const ByteSource*, std::shared_ptr<const void>> kept_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STREAM_SOURCE_EXPANDED_FILES_H_
