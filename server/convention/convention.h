// What a writer means by its arrays, in HDF5 and Zarr alike.
#ifndef SHARDFEED_SERVER_CONVENTION_CONVENTION_H_
#define SHARDFEED_SERVER_CONVENTION_CONVENTION_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "server/convention/arrangement.h"
#include "server/convention/scaling.h"
#include "server/convention/site.h"
#include "server/convention/time_axis.h"

namespace shardfeed::server {

// What an array is to its writer.
struct Role {
  enum class Kind : uint8_t {
    kData,
    kEmpty,        // It stands in for an array with no rows.
    kAside,        // It has values of its own, which are no samples unless it is named.
    kBookkeeping,  // Its numbers are not values.
    kUnreadable,   // It is data, in a form that can't be served.
  };

  bool is_field() const { return kind == Kind::kData || kind == Kind::kUnreadable; }

  Kind kind = Kind::kData;
  std::string refusal;          // For the last two: what it is, and the way out.
  std::optional<Site> instead;  // Where the values of this name are, if elsewhere.
};

// One thing that an array's numbers depend on. Arrays that are joined must agree in those of one `subject`.
struct Meaning {
  std::string subject;
  std::vector<std::string> texts;
  std::optional<Column> values;     // In place of the texts.
  bool is_labels = false;           // They name its classes or its columns.
  std::optional<size_t> dimension;  // It is of this one's coordinates.
};

struct Dimensions {
  std::vector<std::string> names;  // For each of an array's, or empty.
  std::vector<std::optional<Site>> coordinates;
};

struct LayoutGuess {
  std::string summary;  // Such as "rows of 'x' and 'y'".
  Arrangement config;
  bool is_of_root = false;  // It takes only top-level arrays, so the groups may hold more.
};

// A writer, known by the marks that it leaves. Each method leaves alone what has none. It has no state.
class Convention {
 public:
  virtual ~Convention() = default;

  // The first is asked only about arrays.
  virtual Role RoleOf(const Site& /*site*/) const { return {}; }
  virtual void AddMeanings(const Site& /*site*/, std::vector<Meaning>& /*meanings*/) const {}
  virtual void AddScaling(const Site& /*site*/, const Member& /*member*/, Scaling& /*scaling*/) const {}
  virtual std::optional<TimeAxis> TimeAxisOf(const Site& /*site*/) const { return std::nullopt; }
  virtual Dimensions DimensionsOf(const Site& /*site*/) const { return {}; }

  // Whether an array of offsets has each slice's end, and no first 0.
  virtual bool HoldsEnds(const Site& /*site*/) const { return false; }

  // The ways in which the file is meant to be read.
  virtual std::vector<LayoutGuess> GuessLayouts(FileSet& /*set*/, Node /*root*/) const { return {}; }
};

// All of them as one.
const Convention& Conventions();

// Nothing if the path leads nowhere, or to an object that is a bare array, of which no convention says anything.
std::optional<Site> MarkedSite(FileSet& set, Node object, absl::string_view path);

// kData if there is no such array.
Role RoleAt(FileSet& set, Node object, absl::string_view path);

// "rows of 'a' and 'b'", or slices.
std::string SummaryOf(const Arrangement& config);

// Visits the groups at and below `root` in natural order, but none below one for which `visit` is false.
void ForEachGroup(FileSet& set, Node root, absl::FunctionRef<bool(const Site&, const std::string& path)> visit);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_CONVENTION_CONVENTION_H_
