#include "server/storage/zip.h"

#include <algorithm>
#include <array>
#include <set>

#include "absl/strings/match.h"
#include "common/arithmetic.h"
#include "common/status.h"
#include "common/text.h"
#include "server/storage/decompression.h"

namespace shardfeed::server {
namespace {

constexpr uint64_t kLargestDirectory = 64 << 20;
constexpr uint64_t kLargestInMemory = 1 << 30;

// Little-endian. What lies past the end counts as 0.
uint64_t ZipNumber(absl::string_view bytes, size_t at, size_t width) {
  uint64_t number = 0;
  bytes.substr(std::min(at, bytes.size()), width).copy(reinterpret_cast<char*>(&number), width);
  return number;
}

absl::Status DamagedZip(const ByteSource& source, absl::string_view cause) {
  return DataLoss(Printable(source.name()), ": it is no whole zip archive (", cause, "); restore it from a good copy");
}

absl::StatusOr<std::string> ReadZipBytes(const ByteSource& source, uint64_t offset, uint64_t size) {
  if (SaturatingAdd(offset, size) > source.size()) return DamagedZip(source, "a record lies past its end");
  std::string bytes(size, '\0');
  SF_RETURN_IF_ERROR(source.ReadAt(offset, std::as_writable_bytes(std::span(bytes))));
  return bytes;
}

absl::StatusOr<std::string> ReadZipDirectory(const ByteSource& source) {
  constexpr uint64_t kEndRecord = 22;
  constexpr uint64_t kLocator = 20;
  const uint64_t size = std::min(source.size(), kLocator + kEndRecord + UINT16_MAX);
  SF_ASSIGN_OR_RETURN(const std::string tail, ReadZipBytes(source, source.size() - size, size));
  const size_t end = size < kEndRecord ? std::string::npos : tail.rfind("PK\5\6", size - kEndRecord);
  if (end == std::string::npos) return DamagedZip(source, "it has no directory at its end");
  ByteSpan directory{ZipNumber(tail, end + 16, 4), ZipNumber(tail, end + 12, 4)};
  if (end >= kLocator && tail.compare(end - kLocator, 4, "PK\6\7") == 0) {
    SF_ASSIGN_OR_RETURN(const std::string wide, ReadZipBytes(source, ZipNumber(tail, end - kLocator + 8, 8), 56));
    directory = {ZipNumber(wide, 48, 8), ZipNumber(wide, 40, 8)};
  }
  if (directory.size <= kLargestDirectory || directory.size > source.size()) {
    return ReadZipBytes(source, directory.offset, directory.size);
  }
  return ResourceExhausted(Printable(source.name()), ": its directory is over ", FormatSize(kLargestDirectory),
                           "; unpack it");
}

// The numbers that did not fit are in an extra field, in this order.
void WidenMember(absl::string_view extras, ZipArchive::Member& member) {
  for (size_t at = 0; at + 4 <= extras.size(); at += 4 + ZipNumber(extras, at + 2, 2)) {
    if (ZipNumber(extras, at, 2) != 1) continue;
    size_t next = at + 4;
    for (uint64_t* number : {&member.size, &member.stored_size, &member.header_offset}) {
      if (*number == UINT32_MAX) *number = ZipNumber(extras, std::exchange(next, next + 8), 8);
    }
  }
}

// Some of the archive's bytes, between others that are given.
class ZipPart : public ByteSource {
 public:
  ZipPart(std::string name, std::shared_ptr<const ByteSource> whole, ByteSpan part, std::string before,
          std::string after = "")
      : name_(std::move(name)),
        whole_(std::move(whole)),
        part_(part),
        before_(std::move(before)),
        after_(std::move(after)) {}

  const std::string& name() const override { return name_; }
  uint64_t size() const override { return before_.size() + part_.size + after_.size(); }
  std::string version() const override { return whole_->version(); }
  absl::Status CheckUnchanged(std::chrono::steady_clock::time_point since) const override {
    return whole_->CheckUnchanged(since);
  }
  uint64_t prefetch_room() const override { return whole_->prefetch_room(); }

  void Prefetch(ByteSpan bytes, Due due, Tickets& tickets) const override {
    if (const ByteSpan own = Within(bytes); own.size > 0) whole_->Prefetch(own, due, tickets);
  }

  absl::Status Read(std::span<const ByteRange> ranges) const override {
    SF_RETURN_IF_ERROR(CheckWithin(ranges));
    for (auto [offset, out] : ranges) {
      const ByteSpan own = Within({offset, out.size()});
      if (offset < before_.size()) {
        out = out.subspan(before_.copy(reinterpret_cast<char*>(out.data()), out.size(), offset));
      }
      if (own.size > 0) SF_RETURN_IF_ERROR(whole_->ReadAt(own.offset, out.first(own.size)));
      out = out.subspan(own.size);
      after_.copy(reinterpret_cast<char*>(out.data()), out.size(),
                  offset - std::min(offset, before_.size() + part_.size));
    }
    return absl::OkStatus();
  }

 private:
  ByteSpan Within(ByteSpan bytes) const {
    const auto place = [this](uint64_t at) {
      return std::min(part_.size, at - std::min<uint64_t>(at, before_.size()));
    };
    return {part_.offset + place(bytes.offset), place(bytes.end()) - place(bytes.offset)};
  }

  const std::string name_;
  const std::shared_ptr<const ByteSource> whole_;
  const ByteSpan part_;
  const std::string before_;
  const std::string after_;
};

}  // namespace

class ZipArchive::Keys : public KeyStore {
 public:
  Keys(ZipArchive zip, std::string prefix) : zip_(std::move(zip)), prefix_(std::move(prefix)) {}

  absl::StatusOr<std::shared_ptr<const ByteSource>> Open(const std::string& key, bool /*afresh*/) const override {
    const auto member = std::ranges::lower_bound(zip_.members_, prefix_ + key, {}, &Member::name);
    if (member == zip_.members_.end() || member->name != prefix_ + key) return nullptr;
    if (!member->is_deflated) return zip_.OpenStored(*member);
    const std::string name = absl::StrCat(zip_.source_->name(), "/", member->name);
    if (member->size > kLargestInMemory) {
      return ResourceExhausted(Printable(name), ": it is deflated and over ", FormatSize(kLargestInMemory),
                               "; unpack the archive");
    }
    std::string contents;
    SF_RETURN_IF_ERROR(zip_.Expand(*member, [&](uint64_t, absl::string_view bytes) {
      contents.append(bytes.data(), bytes.size());
      return absl::OkStatus();
    }));
    return std::make_shared<ZipPart>(name, zip_.source_, ByteSpan(), std::move(contents));
  }

  absl::StatusOr<std::vector<std::string>> FoldersIn(const std::string& folder) const override {
    const std::string start = prefix_ + folder;
    std::set<std::string> names;
    for (auto member = std::ranges::lower_bound(zip_.members_, start, {}, &Member::name);
         member != zip_.members_.end() && member->name.starts_with(start); ++member) {
      if (const size_t slash = member->name.find('/', start.size());
          slash != std::string::npos && slash > start.size()) {
        names.insert(member->name.substr(start.size(), slash - start.size()));
      }
    }
    return std::vector(names.begin(), names.end());
  }

 private:
  const ZipArchive zip_;
  const std::string prefix_;
};

absl::StatusOr<ZipArchive> ZipArchive::Open(std::shared_ptr<const ByteSource> source) {
  constexpr size_t kEntry = 46;
  constexpr uint64_t kDeflated = 8;
  constexpr uint64_t kBestDeflation = 1100;
  SF_ASSIGN_OR_RETURN(const std::string directory, ReadZipDirectory(*source));
  ZipArchive zip;
  for (absl::string_view rest = directory; !rest.empty();) {
    const size_t name = ZipNumber(rest, 28, 2);
    const size_t extras = ZipNumber(rest, 30, 2);
    const size_t size = kEntry + name + extras + ZipNumber(rest, 32, 2);
    if (size > rest.size() || !absl::StartsWith(rest, "PK\1\2")) return DamagedZip(*source, "its directory is damaged");
    const uint64_t method = ZipNumber(rest, 10, 2);
    Member member{std::string(rest.substr(kEntry, name)),
                  ZipNumber(rest, 42, 4),
                  ZipNumber(rest, 20, 4),
                  ZipNumber(rest, 24, 4),
                  static_cast<uint32_t>(ZipNumber(rest, 16, 4)),
                  method == kDeflated};
    WidenMember(rest.substr(kEntry + name, extras), member);
    if ((ZipNumber(rest, 8, 2) & 1) != 0 || (method != 0 && method != kDeflated)) {
      return Unimplemented(Printable(source->name()), ": ", Quoted(member.name),
                           " is encrypted, or compressed other than by deflate; unpack the archive");
    }
    if (member.stored_size > source->size() ||
        (member.is_deflated ? member.size / kBestDeflation > member.stored_size : member.size != member.stored_size)) {
      return DamagedZip(*source, "a member's sizes contradict each other");
    }
    zip.members_.push_back(std::move(member));
    rest.remove_prefix(size);
  }
  std::ranges::reverse(zip.members_);
  std::ranges::stable_sort(zip.members_, {}, &Member::name);
  const auto same_name = [](const Member& a, const Member& b) { return a.name == b.name; };
  zip.members_.erase(std::unique(zip.members_.begin(), zip.members_.end(), same_name), zip.members_.end());
  zip.source_ = std::move(source);
  return zip;
}

absl::StatusOr<uint64_t> ZipArchive::OffsetOf(const Member& member) const {
  constexpr uint64_t kHeader = 30;
  SF_ASSIGN_OR_RETURN(const std::string header, ReadZipBytes(*source_, member.header_offset, kHeader));
  const uint64_t offset = member.header_offset + kHeader + ZipNumber(header, 26, 2) + ZipNumber(header, 28, 2);
  if (header.starts_with("PK\3\4") && offset + member.stored_size <= source_->size()) return offset;
  return DamagedZip(*source_, Quoted(member.name) + " is not where its directory says");
}

// Between gzip's header and trailer, a deflated member is a gzip file.
absl::StatusOr<std::shared_ptr<const ByteSource>> ZipArchive::OpenStored(const Member& member) const {
  SF_ASSIGN_OR_RETURN(const uint64_t offset, OffsetOf(member));
  const std::array<uint32_t, 2> trailer = {member.crc, static_cast<uint32_t>(member.size)};
  return std::make_shared<ZipPart>(
      absl::StrCat(source_->name(), "/", member.name), source_, ByteSpan{offset, member.stored_size},
      std::string("\x1F\x8B\x08\0\0\0\0\0\0\0", member.is_deflated ? 10 : 0),
      std::string(reinterpret_cast<const char*>(trailer.data()), member.is_deflated ? sizeof(trailer) : 0));
}

absl::Status ZipArchive::Expand(const Member& member, ByteSink sink) const {
  SF_ASSIGN_OR_RETURN(const std::shared_ptr<const ByteSource> stored, OpenStored(member));
  if (!member.is_deflated) return ReadThrough(*stored, sink);
  return ExpandInto(*stored, [&](uint64_t offset, absl::string_view bytes) {
    return offset + bytes.size() <= member.size ? sink(offset, bytes)
                                                : DamagedZip(*source_, "a member is longer than it says");
  });
}

std::shared_ptr<const KeyStore> ZipArchive::IntoKeyStore(std::string prefix) && {
  return std::make_shared<Keys>(std::move(*this), std::move(prefix));
}

}  // namespace shardfeed::server
