#ifndef SHARDFEED_PROTO_JOB_SUMMARY_H_
#define SHARDFEED_PROTO_JOB_SUMMARY_H_

#include <string>

#include "shardfeed/v1/admin.pb.h"

namespace shardfeed {

// Sorts a job's streams, which may be several replicas', and sets from them its state, its progress, the ranks that
// are missing, dead or slow, and its verdict.
void Summarize(v1::Job& job);

// "job 'a', run 'b', token 'c'".
std::string NameOf(const v1::Job& job);

// "ranks 3, 7 (on gpu-1, gpu-2)".
std::string FormatRanks(const v1::Job::Ranks& ranks);

}  // namespace shardfeed

#endif  // SHARDFEED_PROTO_JOB_SUMMARY_H_
