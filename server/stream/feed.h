#ifndef SHARDFEED_SERVER_STREAM_FEED_H_
#define SHARDFEED_SERVER_STREAM_FEED_H_

#include <memory>
#include <string>

#include "server/stream/bad_samples.h"
#include "server/stream/job/cancellations.h"
#include "server/stream/job/pins.h"
#include "server/stream/job/registry.h"
#include "server/stream/job/shares.h"
#include "server/stream/planner.h"
#include "server/view/catalog.h"

namespace shardfeed::server {

struct StreamStart : Outline {
  uint64_t id = 0;
  uint64_t identity = 0;
  std::vector<uint64_t> versions;
  std::shared_ptr<const SharedSlots> slots;  // Where its batches will lie, if that is in shared memory.
};

// Where a request's answer goes. Each call returns false if the client has gone.
class Sink {
 public:
  virtual ~Sink() = default;

  // A stream's producer may call this too, while another call is under way.
  virtual bool IsOpen() = 0;

  virtual bool SharesMemory() { return false; }
  virtual bool Start(const StreamStart& start) = 0;
  virtual bool Warn(const std::string& text) = 0;
  virtual bool Send(const ReadyBatch& batch) = 0;

  // The next batch may be held back, since something follows it at once.
  virtual void ExpectMore() {}

  // From any thread: closes it, also while a call waits for the client.
  virtual void Cut() {}
};

// Answers requests for samples, whatever carries them. Each call blocks until it has been answered, and returns
// Cancelled if its sink closes. Errors name the dataset. Thread-safe.
class Feed {
 public:
  Feed(const Resources& resources, const Catalog& catalog, Registry& registry, Shares& shares)
      : resources_(resources),
        catalog_(catalog),
        registry_(registry),
        shares_(shares),
        admission_(resources),
        planner_(resources, admission_) {}

  const Resources& resources() const { return resources_; }
  const Catalog& catalog() const { return catalog_; }
  Registry& registry() const { return registry_; }
  Shares& shares() const { return shares_; }
  Pins& pins() { return pins_; }
  Cancellations& cancellations() { return cancellations_; }

  absl::Status Stream(const StreamRequest& request, Sink& sink);

  // One batch of the given samples.
  absl::Status Fetch(FetchRequest request, Sink& sink);

  // Waits while a dataset is being indexed, and tells the sink so.
  absl::StatusOr<Selection> Resolve(const std::string& dataset, const View& view, const Asker& asker, Sink& sink,
                                    const Batching& batching = {}, VersionQuery* query = nullptr);

 private:
  struct Session;

  absl::StatusOr<Selection> ResolveForRun(const StreamRequest& request, Sink& sink, Session& session);
  absl::Status Open(const StreamRequest& request, const Selection& selection, Sink& sink, Session& session);
  absl::Status Pump(Session& session, BadSampleTally tally, Sink& sink);
  absl::Status ReportBadSamples(const ReadyBatch& batch, Session& session, BadSampleTally& tally, Sink& sink);
  absl::Status FetchFrom(const Selection& selection, FetchRequest& request, Shares::Seat& seat, Sink& sink);

  const Resources resources_;
  const Catalog& catalog_;
  Registry& registry_;
  Shares& shares_;
  Admission admission_;
  Planner planner_;
  Pins pins_;
  Cancellations cancellations_;
  RateLimit log_rate_{20, std::chrono::seconds(1)};
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STREAM_FEED_H_
