#include "shardfeed/client.h"

#include "client/receiver.h"
#include "client/requests.h"
#include "common/status.h"
#include "proto/convert.h"

namespace shardfeed {

Stream::Stream(std::unique_ptr<Receiver> receiver) : receiver_(std::move(receiver)) {}
Stream::Stream(Stream&& other) noexcept = default;
Stream& Stream::operator=(Stream&& other) noexcept = default;
Stream::~Stream() = default;

absl::StatusOr<std::optional<Batch>> Stream::Next() { return receiver_->Next(); }
void Stream::Cancel() { receiver_->Cancel(); }
uint64_t Stream::batches() const { return receiver_->start().batches(); }
uint64_t Stream::steps_per_epoch() const { return receiver_->steps_per_epoch(); }

uint64_t Stream::left_out() const { return receiver_->left_out(); }

absl::StatusOr<Client> Client::Create(ClientOptions options) {
  SF_ASSIGN_OR_RETURN(std::shared_ptr<Connection> connection, Connection::Create(std::move(options)));
  return Client(std::move(connection));
}

absl::StatusOr<Stream> Client::Open(const StreamOptions& options) const {
  SF_ASSIGN_OR_RETURN(v1::StreamRequest request, ToStreamRequest(options, *connection_));
  auto receiver =
      std::make_unique<Receiver>(connection_, std::move(request), HeapAllocator(connection_->options().prefetch_bytes));
  SF_RETURN_IF_ERROR(receiver->WaitForStart());
  return Stream(std::move(receiver));
}

absl::StatusOr<Batch> Client::Fetch(const std::string& dataset, std::span<const uint64_t> ids, const View& view) const {
  SF_ASSIGN_OR_RETURN(RawBatch raw,
                      shardfeed::Fetch(*connection_, ToFetchRequest(dataset, view, ids), HeapAllocator(0)));
  return ToBatch(std::move(raw));
}

absl::StatusOr<Schema> Client::Describe(const std::string& dataset, const View& view) const {
  SF_ASSIGN_OR_RETURN(const v1::Schema schema, shardfeed::Describe(*connection_, dataset, view));
  return FromProto(schema);
}

absl::StatusOr<Lengths> Client::GetLengths(const std::string& dataset, const std::string& field,
                                           const View& view) const {
  return shardfeed::GetLengths(*connection_, dataset, field, view);
}

}  // namespace shardfeed
