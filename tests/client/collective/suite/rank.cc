#include "tests/client/collective/suite/rank.h"

#include <iostream>

#include "common/status.h"
#include "tests/client/collective/sides/side.h"
#include "tests/support/testing.h"

namespace shardfeed {
namespace {

using std::chrono::seconds;

void Say(absl::string_view line) { std::cout << line << std::endl; }

void AwaitTest() {
  std::string line;
  std::getline(std::cin, line);
}

// Timeouts that a scenario is not about are longer than the test waits.
GroupOptions OptionsFor(const std::string& scenario) {
  GroupOptions options{.job = "suite", .heartbeat_timeout = std::chrono::minutes(10), .fusion_bytes = 64 << 10};
  if (scenario == "freeze") options.heartbeat_timeout = seconds(3);
  if (scenario.starts_with("stall")) options.call_timeout = seconds(5);
  if (scenario == "impatient") options.join_timeout = seconds(2);
  if (scenario == "other buffer") options.fusion_bytes = 1 << 20;
  return options;
}

absl::Status Sum(Group& group, const Array& array) {
  SF_RETURN_IF_ERROR(group.AllReduce(array, Reduction::kSum, side::Stream()));
  return group.Wait(side::Stream());
}

// What the culprit does in place of the others' next sum.
absl::Status Misbehave(Group& group, const std::string& scenario, const side::Values<float>& values) {
  AwaitTest();
  const Array array = values.array();
  if (scenario == "fail") return group.Fail("the loss is NaN");
  while (scenario == "mismatch") SF_RETURN_IF_ERROR(Sum(group, {values.data(), array.count - 1}));
  if (scenario == "overlap") return group.AllReduceAndRescale(std::array{array, Array(values.data() + 5, 1)}, 2);
  if (scenario == "zero") return group.AllReduceAndRescale({&array, 1}, 0);
  if (scenario == "root") return group.Broadcast(array, 99);
  if (scenario == "room") return group.AllGather(array, array);
  if (scenario == "null") return group.AllReduce({static_cast<float*>(nullptr), 3});
  if (scenario.starts_with("stall")) Eventually([&] { return !group.status().ok(); });  // It may be told last.
  return group.status();
}

absl::Status Play(Group& group, const std::string& scenario, uint64_t culprit) {
  const side::Values<float> values(std::vector<float>(2 << 20));
  SF_RETURN_IF_ERROR(Sum(group, values.array()));
  Say("ready");
  if (scenario == "conform" || scenario == "pause") {
    if (scenario == "pause") AwaitTest();
    CheckCollectives(group);
    return group.status();
  }
  if (scenario == "barrier") {
    if (group.rank() == culprit) AwaitTest();
    return group.Barrier(side::Stream());
  }
  if (scenario == "join") return absl::OkStatus();
  if (scenario != "kill" && scenario != "freeze" && group.rank() == culprit) return Misbehave(group, scenario, values);
  if (scenario == "stall unwatched") {  // It waits for its stream by itself, and not through the group.
    SF_RETURN_IF_ERROR(group.AllReduce(values.array(), Reduction::kSum, side::Stream()));
    values.Read();
    return group.status();
  }
  while (true) SF_RETURN_IF_ERROR(Sum(group, values.array()));
}

}  // namespace

int RunRank(const std::string& scenario, uint64_t culprit) {
  absl::StatusOr<Group> group = side::Join(OptionsFor(scenario));
  if (scenario == "twice" && group.ok()) {
    Group second = side::Join(OptionsFor(scenario)).value();
    EXPECT_EQ(ErrorOf(second.Barrier()), "");
  }
  const absl::Status status =
      group.ok() ? Play(*group, scenario == "twice" ? "join" : scenario, culprit) : group.status();
  if (group.ok()) {
    EXPECT_EQ(group->local_rank(), group->rank());
    EXPECT_EQ(group->is_master(), std::getenv("RANK") == std::string("0"));
  }
  if (group.ok() && !status.ok()) {
    EXPECT_EQ(group->Barrier(side::Stream()), status);
    EXPECT_EQ(group->Fail("what follows from it"), status);
  }
  Say(status.ok() ? "done" : status.message());
  return ::testing::UnitTest::GetInstance()->ad_hoc_test_result().Failed() ? 1 : 0;
}

}  // namespace shardfeed
