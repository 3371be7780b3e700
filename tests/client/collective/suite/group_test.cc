// One suite for every back end, with a process for each rank.
#include <csignal>
#include <deque>

#include "absl/strings/str_cat.h"
#include "tests/client/collective/sides/side.h"
#include "tests/client/collective/suite/rank.h"
#include "tests/client/support/daemon.h"

namespace shardfeed {
namespace {

using ::testing::HasSubstr;
using ::testing::StartsWith;

class GroupTest : public ::testing::Test {
 protected:
  void SetUp() override {
    if (const absl::Status status = side::CheckAvailable(); !status.ok()) GTEST_SKIP() << status.message();
  }

  Process& StartRank(const std::string& scenario, uint64_t rank, uint64_t world_size, uint64_t culprit = 0,
                     const std::string& run = "a") {
    const std::map<std::string, std::string> variables = {{"RANK", absl::StrCat(rank)},
                                                          {"WORLD_SIZE", absl::StrCat(world_size)},
                                                          {"TORCHELASTIC_RUN_ID", run},
                                                          {"SHARDFEED_SERVER", daemon_.address() + ",127.0.0.1:1"}};
    return ranks_.emplace_back(std::vector<std::string>{"/proc/self/exe", "--rank", scenario, absl::StrCat(culprit)},
                               variables);
  }

  void StartAll(const std::string& scenario, uint64_t world_size, uint64_t culprit = 0) {
    ranks_.clear();
    for (uint64_t rank = 0; rank < world_size; ++rank) StartRank(scenario, rank, world_size, culprit);
    for (Process& rank : ranks_) ASSERT_EQ(rank.ReadLine(), "ready");
  }

  // Once all are under way, the culprit does what the scenario says.
  void Provoke(const std::string& scenario, uint64_t world_size, uint64_t culprit) {
    StartAll(scenario, world_size, culprit);
    ranks_[culprit].WriteLine();
  }

  // Returns the one line that all but `absent` end with.
  std::string CommonEnd(std::optional<uint64_t> absent = std::nullopt) {
    std::optional<std::string> common;
    for (uint64_t rank = 0; rank < ranks_.size(); ++rank) {
      if (rank == absent) continue;
      const std::string output = ranks_[rank].Finish();
      EXPECT_EQ(output, common.value_or(output)) << "rank " << rank;
      EXPECT_EQ(output.find('\n') + 1, output.size()) << output;
      common = output;
    }
    return common.value_or("");
  }

  TestDaemon daemon_;
  std::deque<Process> ranks_;
};

class GroupOfSize : public GroupTest, public ::testing::WithParamInterface<uint64_t> {};
INSTANTIATE_TEST_SUITE_P(, GroupOfSize, ::testing::Values(1, 2, 3, 5), ::testing::PrintToStringParamName());

TEST_P(GroupOfSize, EveryCollectiveGivesTheRightValues) {
  StartAll("conform", GetParam());
  EXPECT_EQ(CommonEnd(), "done\n");
}

TEST_P(GroupOfSize, AReportedErrorReachesEveryRank) {
  Provoke("fail", GetParam(), GetParam() / 2);
  EXPECT_EQ(CommonEnd(), absl::StrCat("rank ", GetParam() / 2, " failed: the loss is NaN\n"));
}

// The world size, and the rank at fault.
class GroupWithCulprit : public GroupTest, public ::testing::WithParamInterface<std::pair<uint64_t, uint64_t>> {};
INSTANTIATE_TEST_SUITE_P(, GroupWithCulprit, ::testing::Values(std::pair(2, 1), std::pair(3, 0), std::pair(5, 3)));

TEST_P(GroupWithCulprit, ARankKilledInMidCollectiveIsNamed) {
  const auto [world_size, culprit] = GetParam();
  StartAll("kill", world_size, culprit);
  ranks_[culprit].Signal(SIGKILL);
  EXPECT_THAT(CommonEnd(culprit), StartsWith(absl::StrCat("rank ", culprit, " died")));
}

TEST_P(GroupWithCulprit, ARankStoppedInMidCollectiveIsNamedAndFailsWhenItGoesOn) {
  const auto [world_size, culprit] = GetParam();
  StartAll("freeze", world_size, culprit);
  ranks_[culprit].Signal(SIGSTOP);
  const std::string verdict = CommonEnd(culprit);
  EXPECT_THAT(verdict, StartsWith(absl::StrCat("rank ", culprit, " is frozen")));
  ranks_[culprit].Signal(SIGCONT);
  EXPECT_EQ(ranks_[culprit].Finish(), verdict);
}

TEST_P(GroupWithCulprit, ARankThatLeavesEarlyIsNamed) {
  const auto [world_size, culprit] = GetParam();
  Provoke("leave", world_size, culprit);
  EXPECT_EQ(ranks_[culprit].Finish(), "done\n");
  for (uint64_t rank = 0; rank < world_size; ++rank) {
    if (rank == culprit) continue;
    EXPECT_THAT(ranks_[rank].Finish(), StartsWith(absl::StrCat("rank ", culprit, " left the group after 1 call,")));
  }
}

TEST_F(GroupTest, ARankThatIsAliveButNeverCallsIsNamedAtTheDeadline) {
  for (const char* scenario : {"stall", "stall unwatched"}) {
    StartAll(scenario, 3, 1);
    const std::string verdict = CommonEnd(1);
    EXPECT_THAT(verdict, StartsWith("rank 1 never came: "));
    ranks_[1].WriteLine();
    EXPECT_EQ(ranks_[1].Finish(), verdict);
  }
}

TEST_F(GroupTest, CallsThatDifferAreNamed) {
  Provoke("mismatch", 2, 1);
  EXPECT_THAT(CommonEnd(), ::testing::AllOf(HasSubstr("2,097,151 float32"), HasSubstr("2,097,152 float32")));
}

TEST_F(GroupTest, ABadArgumentOnOneRankEndsAll) {
  for (const auto& [scenario, part] :
       {std::pair("overlap", "overlap"), std::pair("zero", "the denominator is 0"), std::pair("root", "is 99"),
        std::pair("room", "does not fill"), std::pair("null", "is null")}) {
    Provoke(scenario, 2, 1);
    EXPECT_THAT(CommonEnd(), ::testing::AllOf(StartsWith("rank 1 failed: "), HasSubstr(part)));
  }
}

TEST_F(GroupTest, ABarrierDoesNotPassWithoutTheLastRank) {
  StartAll("barrier", 3, 2);
  ranks_[2].Signal(SIGKILL);
  EXPECT_THAT(CommonEnd(2), StartsWith("rank 2 died"));
}

TEST_F(GroupTest, AGroupNeedsNoDaemonOnceItHasFormed) {
  StartAll("pause", 2);
  daemon_.Kill();
  for (Process& rank : ranks_) rank.WriteLine();
  EXPECT_EQ(CommonEnd(), "done\n");
}

TEST_F(GroupTest, OneJobFormsSeveralGroups) {
  StartAll("twice", 3);
  EXPECT_EQ(CommonEnd(), "done\n");
}

TEST_F(GroupTest, RanksThatNeverComeAreNamed) {
  StartRank("join", 0, 4);
  Process& impatient = StartRank("impatient", 2, 4);
  const std::string output = impatient.Finish();
  EXPECT_THAT(output, ::testing::ContainsRegex("^job 'suite', run 'a': ranks (0, )?1, 3 of 4 did not join in time; "));
}

// Of two ranks that do not go together, whichever comes second is refused while the other waits.
class GroupWithConflict : public GroupTest {
 protected:
  std::string Refusal() {
    EXPECT_TRUE(Eventually([&] { return ranks_[0].HasOutput() || ranks_[1].HasOutput(); }));
    return ranks_[ranks_[0].HasOutput() ? 0 : 1].Finish();
  }
};

TEST_F(GroupWithConflict, ADuplicateRankIsRefusedAndTheGroupStillForms) {
  StartRank("join", 0, 2);
  StartRank("join", 0, 2);
  EXPECT_THAT(Refusal(), HasSubstr("rank 0 has already joined"));
  EXPECT_EQ(StartRank("join", 1, 2).Finish(), "ready\ndone\n");
}

TEST_F(GroupWithConflict, AnotherWorldSizeOrBufferIsRefused) {
  StartRank("join", 0, 2);
  StartRank("join", 1, 3);
  EXPECT_THAT(Refusal(), ::testing::ContainsRegex("has world size [23] but rank"));
  ranks_.clear();
  StartRank("join", 0, 2, 0, "b");  // The daemon may not yet have seen the one that waited go.
  StartRank("other buffer", 1, 2, 0, "b");
  EXPECT_THAT(Refusal(), ::testing::AllOf(HasSubstr("fusion_bytes 64K"), HasSubstr("fusion_bytes 1M")));
}

TEST_F(GroupWithConflict, LeftoversOfEarlierRunsAreIgnoredAndARestartOfTheDaemonIsRiddenOut) {
  StartRank("join", 1, 2, 0, "earlier");
  StartRank("join", 1, 2, 0, "earlier");
  ASSERT_THAT(Refusal(), HasSubstr("already joined"));  // So the other is waiting.
  Process& first = StartRank("join", 0, 2);
  EXPECT_EQ(StartRank("join", 1, 2).Finish(), "ready\ndone\n");
  EXPECT_EQ(first.Finish(), "ready\ndone\n");

  daemon_.Kill();
  daemon_.Start();
  EXPECT_EQ(StartRank("join", 0, 2, 0, "earlier").Finish(), "ready\ndone\n");
}

TEST_F(GroupWithConflict, ARankThatDiedWhileWaitingIsForgotten) {
  for (int round = 0; round < 2; ++round) {
    ranks_.clear();  // The second time, this kills the one that waits.
    StartRank("join", 1, 2);
    StartRank("join", 1, 2);
    ASSERT_THAT(Refusal(), HasSubstr("already joined"));
  }
  EXPECT_EQ(StartRank("join", 0, 2).Finish(), "ready\ndone\n");
}

}  // namespace
}  // namespace shardfeed

int main(int argc, char** argv) {
  if (argc == 4 && argv[1] == std::string("--rank")) return shardfeed::RunRank(argv[2], std::stoul(argv[3]));
  ::testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
