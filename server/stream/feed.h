#ifndef SHARDFEED_SERVER_STREAM_FEED_H_
#define SHARDFEED_SERVER_STREAM_FEED_H_

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/catalog/catalog.h"
#include "server/plan/origin.h"
#include "server/stream/producer.h"
#include "server/stream/registry.h"
#include "server/stream/shares.h"

namespace shardfeed::server {

// Who asks, and what they expect.
struct Asker {
  Caller caller;
  std::optional<uint64_t> identity;  // The view's.
};

struct StreamRequest {
  std::string dataset;
  View view;
  std::string job;
  std::string run;
  std::string peer;
  OrderRequest order;
  Sharding sharding;
  uint64_t worker_id = 0;
  uint64_t num_workers = 1;
  uint64_t epochs = 1;
  std::optional<uint64_t> skip_steps;  // By default worker_id.
  uint64_t max_batches = kSaturated;
  bool client_reports = false;
  bool open_ended = false;  // In place of `epochs`. A client that leaves at an epoch's end has finished.
  Asker asker;
};

struct FetchRequest {
  std::string dataset;
  View view;
  std::vector<uint64_t> ids;
  bool within_subset = false;  // Then `ids` count the view's samples from 0.
  Asker asker;
};

struct StreamStart {
  uint64_t id = 0;
  State origin;
  uint64_t batches = 0;
  uint64_t steps_per_epoch = 0;
  uint64_t steps_in_first_epoch = 0;
  std::shared_ptr<const SharedSlots> slots;  // Where its batches will lie, if that is in shared memory.
  uint64_t identity = 0;
};

// Where a request's answer goes. Each call returns false if the client has gone.
class Sink {
 public:
  virtual ~Sink() = default;
  virtual bool IsOpen() = 0;
  virtual bool SharesMemory() { return false; }
  virtual bool Start(const StreamStart& start) = 0;
  virtual bool Warn(const std::string& text) = 0;
  virtual bool Send(const ReadyBatch& batch) = 0;
};

// Answers requests for samples, whatever carries them. Each call blocks until it has been answered, and returns
// Cancelled if its sink closes. Errors name the dataset. Thread-safe.
class Feed {
 public:
  Feed(const Machinery& machinery, const Catalog& catalog, Registry& registry, Shares& shares)
      : machinery_(machinery), catalog_(catalog), registry_(registry), shares_(shares), admission_(machinery) {}

  const Machinery& machinery() const { return machinery_; }
  const Catalog& catalog() const { return catalog_; }
  Registry& registry() const { return registry_; }
  Shares& shares() const { return shares_; }

  absl::Status Stream(const StreamRequest& request, Sink& sink);

  // One batch of the given samples.
  absl::Status Fetch(FetchRequest request, Sink& sink);

  // Waits while the dataset is being indexed, and tells the sink so.
  absl::StatusOr<std::shared_ptr<const ResolvedView>> Resolve(const std::string& dataset, const View& view,
                                                              const Asker& asker, Sink& sink);

 private:
  struct Session;

  absl::Status Open(const StreamRequest& request, const std::shared_ptr<const ResolvedView>& view, bool shares_memory,
                    Session& session);
  absl::Status Pump(Session& session, Sink& sink);
  absl::Status FetchFrom(const std::shared_ptr<const ResolvedView>& view, FetchRequest& request, Shares::Seat& seat,
                         Sink& sink);
  std::shared_ptr<SharedOrder> ShareOrder(const std::shared_ptr<const ResolvedView>& view, const OrderSpec& spec);

  const Machinery machinery_;
  const Catalog& catalog_;
  Registry& registry_;
  Shares& shares_;
  Admission admission_;
  std::mutex mutex_;
  std::map<std::pair<const SampleSet*, OrderSpec>, std::weak_ptr<SharedOrder>> orders_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_STREAM_FEED_H_
