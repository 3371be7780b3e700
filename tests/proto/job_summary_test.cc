#include "proto/job_summary.h"

#include <gmock/gmock.h>

namespace shardfeed {
namespace {

using Stream = v1::StreamStatus;
using ::testing::HasSubstr;

TEST(JobSummary, NamesWhatTheStarvedRankWaitsFor) {
  v1::Job job;
  job.set_world_size(2);
  for (const uint32_t rank : {0, 1}) {
    Stream& stream = *job.add_streams();
    stream.set_rank(rank);
    stream.set_state(Stream::STATE_RUNNING);
    stream.set_waiting_on(Stream::WAITING_ON_TRAINER);
  }
  const auto limit = [&job] {
    Summarize(job);
    return job.limit();
  };
  EXPECT_THAT(limit(), HasSubstr("the trainers set the pace"));
  job.set_world_size(3);
  EXPECT_THAT(limit(), HasSubstr("the 1 rank not seen here"));

  Stream& starved = *job.mutable_streams(1);
  starved.set_waiting_on(Stream::WAITING_ON_NETWORK);
  EXPECT_THAT(limit(), HasSubstr("rank 1 waits for the network"));
  starved.set_transport(Stream::TRANSPORT_SHARED_MEMORY);
  EXPECT_THAT(limit(), HasSubstr("its host's cores are busy"));

  starved.set_waiting_on(Stream::WAITING_ON_STORAGE);
  EXPECT_THAT(limit(), HasSubstr("put them on faster storage"));
  for (const auto& [shortage, advice] : {std::pair(Stream::SHORTAGE_REMOTE, "raise --cache-size"),
                                         std::pair(Stream::SHORTAGE_CORES, "give it more cores"),
                                         std::pair(Stream::SHORTAGE_WORKERS, "use more workers")}) {
    starved.set_shortage(shortage);
    EXPECT_THAT(limit(), HasSubstr(advice));
  }
  starved.set_decodes_per_chunk(7);
  EXPECT_THAT(limit(), HasSubstr("decoded 7.0 times an epoch"));
}

}  // namespace
}  // namespace shardfeed
