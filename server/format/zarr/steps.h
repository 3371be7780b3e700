#ifndef SHARDFEED_SERVER_FORMAT_ZARR_STEPS_H_
#define SHARDFEED_SERVER_FORMAT_ZARR_STEPS_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "server/format/array/codecs.h"
#include "server/format/values.h"
#include "server/storage/json.h"

namespace shardfeed::server {

// Undoes one codec. Input is untrusted.
struct CodecStep {
  std::string name;
  std::optional<uint64_t> size;  // Of what it gives, if the metadata tells.

  // Returns how much of `out` it filled; nothing if `in` is damaged or would overflow it. Views point into the arena.
  std::function<std::optional<size_t>(StoredBytes in, std::span<std::byte> out, Arena& arena)> undo;
};

// A compressor, a checksum or one of numcodecs' filters. `size` is that of what it was given when the chunk was
// written, and becomes that of what it made; nothing if that varies. Errors give the cause and the way out.
absl::StatusOr<CodecStep> NamedStep(const std::string& name, const Json& settings, std::optional<uint64_t>& size);

CodecStep SwapStep(size_t width, uint64_t size);
CodecStep VariableStep(uint64_t count);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_ZARR_STEPS_H_
