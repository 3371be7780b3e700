// Asking replicas whether they would serve a stream, and with which data.
#ifndef SHARDFEED_CLIENT_REPLICAS_SURVEY_H_
#define SHARDFEED_CLIENT_REPLICAS_SURVEY_H_

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "client/transport/channel.h"
#include "shardfeed/v1/feed.pb.h"

namespace shardfeed {

struct Answer {
  Outcome outcome;
  Channel channel;
  v1::StreamStart start;
  std::string notice;  // Set if it is there, but is still indexing the dataset.
};

// Asks for no batches, so the daemon reserves nothing.
Answer Probe(const Replica& replica, const ClientOptions& options, v1::StreamRequest request, Cancelled cancelled);

using Answers = std::map<size_t, Answer>;  // By the replica's place. Some may not have answered.

// Asks all at once, until most of them agree.
Answers AskAll(const std::vector<Replica>& replicas, const ClientOptions& options, const v1::StreamRequest& request,
               Cancelled cancelled);

// Asks one after the other, without waiting long for any, until one accepts.
Answers AskInTurn(const std::vector<Replica>& replicas, const ClientOptions& options, const v1::StreamRequest& request,
                  Cancelled cancelled);

// The places of those that have accepted, grouped by their data and order. The largest group is first.
std::vector<std::vector<size_t>> Camps(const Answers& answers);

// The replicas, from the one that the request's rank prefers.
std::vector<Replica> ByPreference(std::vector<Replica> replicas, const v1::StreamRequest& request);

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_REPLICAS_SURVEY_H_
