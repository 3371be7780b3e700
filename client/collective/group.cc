#include "shardfeed/group.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "absl/strings/str_format.h"
#include "client/collective/gloo_backend.h"
#include "client/collective/member.h"
#include "client/collective/rendezvous.h"
#include "common/status.h"
#include "common/text.h"

namespace shardfeed {
namespace {

// In the order of the enumerations.
constexpr std::array<absl::string_view, 6> kTypeNames = {"float32", "float64", "float16", "bfloat16", "int32", "int64"};
constexpr std::array<absl::string_view, 3> kReductionNames = {"sum", "min", "max"};

std::string Describe(const Array& array) {
  const auto type = static_cast<size_t>(array.type);
  return absl::StrCat(FormatCount(array.count), " ", type < kTypeNames.size() ? kTypeNames[type] : "unknown");
}

const std::byte* Start(const Array& array) { return static_cast<const std::byte*>(array.data); }

bool AnyOverlap(std::span<const Array> given) {
  std::vector<Array> arrays;
  std::copy_if(given.begin(), given.end(), std::back_inserter(arrays),
               [](const Array& array) { return array.count > 0; });
  std::sort(arrays.begin(), arrays.end(), [](const Array& a, const Array& b) { return std::less()(a.data, b.data); });
  return std::adjacent_find(arrays.begin(), arrays.end(), [](const Array& a, const Array& b) {
           return std::less()(Start(b), Start(a) + BytesOf(a));
         }) != arrays.end();
}

absl::Status CheckGathering(const Array& own, const Array& all, uint64_t rank, uint64_t world_size) {
  if (all.type != own.type || all.count != own.count * world_size) {
    return InvalidArgument("an all-gather of ", Describe(own), " on ", CountOf(world_size, "rank"), " does not fill ",
                           Describe(all), "; give it room for each rank's");
  }
  if (Start(own) != Start(all) + rank * BytesOf(own) && AnyOverlap(std::array{own, all})) {
    return InvalidArgument(
        "an all-gather's input overlaps its output; give this rank's part of that, or a separate array");
  }
  return absl::OkStatus();
}

absl::Status CheckRescaling(std::span<const Array> arrays, double denominator) {
  const bool has_integers = std::any_of(arrays.begin(), arrays.end(), [](const Array& array) {
    return array.type == NumberType::kInt32 || array.type == NumberType::kInt64;
  });
  if (!std::isnormal(static_cast<float>(denominator)) || denominator < (has_integers ? 1 : 0)) {
    return InvalidArgument("the denominator is ", denominator, "; give a positive number, and for integers at least 1");
  }
  return AnyOverlap(arrays) ? InvalidArgument("two of the arrays overlap; list tied weights once") : absl::OkStatus();
}

}  // namespace

absl::StatusOr<Group> Group::Join(const GroupOptions& options) { return Join(options, MakeGlooBackend()); }

absl::StatusOr<Group> Group::Join(const GroupOptions& options, std::unique_ptr<Backend> backend) {
  SF_ASSIGN_OR_RETURN(GroupOptions complete, CompleteOptions(options));
  auto member = std::make_unique<Member>(std::move(complete), std::move(backend));
  SF_RETURN_IF_ERROR(member->Join());
  return Group(std::move(member));
}

Group::Group(std::unique_ptr<Member> member) : member_(std::move(member)) {}
Group::Group(Group&& other) noexcept = default;
Group& Group::operator=(Group&& other) noexcept = default;
Group::~Group() = default;

uint64_t Group::rank() const { return *member_->options().rank; }
uint64_t Group::world_size() const { return *member_->options().world_size; }
uint64_t Group::local_rank() const { return *member_->options().local_rank; }

absl::Status Group::AllReduce(Array array, Reduction reduction, DeviceStream stream) {
  const auto kind = static_cast<size_t>(reduction);
  if (kind >= kReductionNames.size()) return Fail("the reduction is unknown; give one of Reduction");
  return member_->Run(absl::StrCat("all-reduce to the ", kReductionNames[kind], " of ", Describe(array)), {&array, 1},
                      stream, [&](const Workspace& space, const Backend::Call& call) {
                        return array.count == 0 ? absl::OkStatus() : space.backend.AllReduce(array, reduction, call);
                      });
}

absl::Status Group::Broadcast(Array array, uint64_t root, DeviceStream stream) {
  if (root >= world_size()) {
    return Fail(absl::StrCat("the root of a broadcast is ", root, "; give a rank below ", world_size()));
  }
  return member_->Run(absl::StrCat("broadcast of ", Describe(array), " from rank ", root), {&array, 1}, stream,
                      [&](const Workspace& space, const Backend::Call& call) {
                        return array.count == 0 ? absl::OkStatus()
                                                : space.backend.Broadcast(array.data, BytesOf(array), root, call);
                      });
}

absl::Status Group::AllGather(Array own, Array all, DeviceStream stream) {
  return member_->Run(
      "all-gather of " + Describe(own), std::array{own, all}, stream,
      [&](const Workspace& space, const Backend::Call& call) {
        if (own.count == 0) return absl::OkStatus();
        auto* const start = static_cast<std::byte*>(all.data);
        const Piece part{own.data, start + space.rank * BytesOf(own), own.count};
        if (part.from != part.to) SF_RETURN_IF_ERROR(space.backend.Move({&part, 1}, own.type, 1, call));
        return space.backend.AllGather(start, BytesOf(own), call);
      },
      [&] { return CheckGathering(own, all, rank(), world_size()); });
}

absl::Status Group::AllReduceAndRescale(std::span<const Array> arrays, double denominator, DeviceStream stream) {
  uint64_t elements = 0;
  for (const Array& array : arrays) elements += array.count;
  return member_->Run(
      absl::StrCat("all-reduce of ", CountOf(arrays.size(), "array"), " with ", CountOf(elements, "element"),
                   absl::StrFormat(", over %.17g", denominator)),
      arrays, stream,
      [&](const Workspace& space, const Backend::Call& call) {
        return shardfeed::AllReduceAndRescale(space, arrays, denominator, call);
      },
      [&] { return CheckRescaling(arrays, denominator); });
}

absl::StatusOr<std::vector<std::string>> Group::AllGatherBytes(absl::string_view own, DeviceStream stream) {
  absl::StatusOr<std::vector<std::string>> all;
  SF_RETURN_IF_ERROR(
      member_->Run("all-gather of bytes", {}, stream, [&](const Workspace& space, const Backend::Call& call) {
        all = shardfeed::AllGatherBytes(space, own, call);
        return all.status();
      }));
  return all;
}

absl::Status Group::Barrier(DeviceStream stream) { return member_->Run("barrier", {}, stream, shardfeed::Barrier); }
absl::Status Group::Wait(DeviceStream stream) { return member_->Wait(stream); }
absl::Status Group::Fail(absl::string_view message) { return member_->heartbeat().Fail(message); }
absl::Status Group::status() const { return member_->heartbeat().failure(); }

}  // namespace shardfeed
