#ifndef SHARDFEED_PROTO_JOB_SUMMARY_H_
#define SHARDFEED_PROTO_JOB_SUMMARY_H_

#include "shardfeed/v1/admin.pb.h"

namespace shardfeed {

// Sorts a job's streams, which may be several replicas', and sets from them its missing ranks, the rank that is
// furthest behind, and what limits it.
void Summarize(v1::Job& job);

}  // namespace shardfeed

#endif  // SHARDFEED_PROTO_JOB_SUMMARY_H_
