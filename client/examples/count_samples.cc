// Streams an epoch, and counts the samples that have each value of a uint8 label.
//
//   count_samples DATASET FIELD
//
// The daemon's address comes from SHARDFEED_SERVER, and the rank from the launcher.
#include <iostream>
#include <map>

#include "shardfeed/client.h"

namespace {

absl::Status Count(const std::string& dataset, const std::string& field) {
  const absl::StatusOr<shardfeed::Client> client = shardfeed::Client::Create();
  if (!client.ok()) return client.status();
  absl::StatusOr<shardfeed::Stream> stream =
      client->Open({.dataset = dataset, .view = {.fields = {field}}, .batch_size = 64});
  if (!stream.ok()) return stream.status();

  std::map<int, int> counts;
  while (true) {
    const absl::StatusOr<std::optional<shardfeed::Batch>> next = stream->Next();
    if (!next.ok()) return next.status();
    if (!next->has_value()) break;
    const shardfeed::Batch& batch = **next;
    const absl::StatusOr<std::span<const uint8_t>> labels = batch.fields[0].tensor.values<uint8_t>();
    if (!labels.ok()) return labels.status();
    for (const uint8_t label : labels->first(batch.valid)) ++counts[label];
  }
  for (const auto& [label, count] : counts) std::cout << label << ": " << count << "\n";
  return absl::OkStatus();
}

}  // namespace

int main(int argc, char** argv) {
  const absl::Status status =
      argc == 3 ? Count(argv[1], argv[2]) : absl::InvalidArgumentError("usage: count_samples DATASET FIELD");
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
