// Keeping a run's ranks, and each rank's streams, on one version of a dataset.
#ifndef SHARDFEED_CLIENT_REPLICAS_RUN_VERSION_H_
#define SHARDFEED_CLIENT_REPLICAS_RUN_VERSION_H_

#include <string>
#include <vector>

#include "client/replicas/connection.h"
#include "shardfeed/v1/feed.pb.h"

namespace shardfeed {

// What a connection keeps the request's versions under.
std::string SourcesOf(const v1::StreamRequest& request);
// Has the request ask for the versions that the connection has kept, unless it decides them in another way.
void UseKeptVersions(const Connection& connection, v1::StreamRequest& request);

// The daemons at which a run's ranks meet: SHARDFEED_RENDEZVOUS, and then the replicas.
std::vector<Replica> MeetingPlaces(std::vector<Replica> replicas);

// Replaces the request's versions, unless they are `firm`, with those of its run. The first of the places to answer
// decides, and the others are told, so that they can stand in for it.
Outcome AgreeOnVersions(const Connection& connection, const std::vector<Replica>& places, bool firm,
                        Cancelled cancelled, v1::StreamRequest& request);

}  // namespace shardfeed

#endif  // SHARDFEED_CLIENT_REPLICAS_RUN_VERSION_H_
