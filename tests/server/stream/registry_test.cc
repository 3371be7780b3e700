#include "server/stream/job/registry.h"

#include "tests/support/testing.h"

namespace shardfeed::server {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Phase = StreamRecord::Phase;

constexpr Registry::Clock::time_point kStart(std::chrono::hours(1));

std::shared_ptr<StreamRecord> Record(uint64_t rank, bool client_reports = true) {
  static Traffic traffic;
  return std::make_shared<StreamRecord>(StreamStatus{.rank = rank}, client_reports, traffic, kStart);
}

// What a stream waits on after ten seconds, given the shares of them that its handler and its trainer waited.
Bottleneck LimitOf(int handler_percent, int trainer_percent) {
  const auto record = Record(0);
  for (int second = 0; second < 10; ++second) {
    record->SetPhase(Phase::kAwaitingBatch, kStart + seconds(second));
    record->SetPhase(Phase::kSending, kStart + seconds(second) + milliseconds(10) * handler_percent);
    record->NoteReport({}, milliseconds(10) * trainer_percent * (second + 1), kStart + seconds(second + 1));
  }
  return record->Status(kStart + seconds(10)).waiting_on;
}

TEST(StreamRecord, TellsTheTrainerTheNetworkAndStorageApart) {
  EXPECT_EQ(LimitOf(0, 1), Bottleneck::kTrainer);
  EXPECT_EQ(LimitOf(90, 1), Bottleneck::kTrainer);
  EXPECT_EQ(LimitOf(5, 80), Bottleneck::kNetwork);
  EXPECT_EQ(LimitOf(90, 80), Bottleneck::kStorage);
}

TEST(StreamRecord, ShowsWhatWasConsumedAndTheRecentRate) {
  const auto record = Record(0);
  for (uint64_t second = 1; second <= 13; ++second) {
    for (const uint64_t batch : {2 * second - 2, 2 * second - 1}) {
      record->NoteSending({batch / 10, batch % 10, 10}, 1000, 1);
    }
    record->NoteReport({second, second < 5 ? 0 : 10 * second, 0}, {}, kStart + seconds(second));
  }
  const StreamStatus status = record->Status(kStart + seconds(13));
  EXPECT_THAT((std::vector{status.epoch, status.step, status.steps_in_epoch}), ElementsAre(1, 3, 10));
  EXPECT_DOUBLE_EQ(status.samples_per_second, 10);
}

TEST(Registry, ANamedJobMayChangeItsSettingsOnceItsStreamsHaveEnded) {
  Registry registry;
  const auto first = Record(0);
  ASSERT_TRUE(registry.Add({"job"}, {.world_size = 4}, first, kStart).ok());
  const JobSettings other{.order = {.seed = 1}, .world_size = 4};
  EXPECT_THAT(ErrorOf(registry.Add({"job"}, other, Record(1), kStart)), HasSubstr("seed 1"));
  first->End(absl::OkStatus(), kStart);
  EXPECT_TRUE(registry.Add({"job"}, other, Record(1), kStart).ok());
}

TEST(Registry, EndedStreamsStayForABoundedTimeAndNumber) {
  Registry registry;
  const JobSettings settings{.world_size = 5000};
  ASSERT_TRUE(registry.Add({"live"}, settings, Record(0), kStart).ok());
  for (uint64_t rank = 0; rank < 5000; ++rank) {
    const auto record = Record(rank);
    ASSERT_TRUE(registry.Add({absl::StrCat("ended", rank / 50)}, settings, record, kStart).ok());
    record->End(absl::OkStatus(), kStart + milliseconds(rank));
  }
  const auto shown = [&](Registry::Clock::duration later) {
    size_t streams = 0;
    for (const JobStatus& job : registry.Status(kStart + later)) streams += job.streams.size();
    return streams;
  };
  EXPECT_EQ(shown(seconds(60)), Registry::kMostEnded + 1);
  EXPECT_EQ(shown(Registry::kEndedStayFor + seconds(60)), 1U);
}

}  // namespace
}  // namespace shardfeed::server
