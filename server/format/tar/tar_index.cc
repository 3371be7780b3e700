#include "server/format/tar/tar_index.h"

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "common/status.h"
#include "common/text.h"
#include "server/format/tar/tar_scanner.h"
#include "server/format/text/json_record.h"
#include "server/format/text/surveyor.h"
#include "server/storage/decoding.h"
#include "server/storage/decompression.h"

namespace shardfeed::server {
namespace {

using ColumnKind = TarColumn::Kind;

constexpr size_t kMostEndings = 4096;
constexpr size_t kMostJsonKeys = 4096;
constexpr uint64_t kLongestRead = kVeryLongRow / 4;  // Of a member that is read for the survey.

// The key ends at the first dot of a base name.
struct MemberName {
  absl::string_view key;
  std::string ending;
};

// Nothing for a member that is no part of a sample.
std::optional<MemberName> SplitName(const TarMember& member) {
  const absl::string_view name = member.name;
  const size_t base = name.rfind('/') + 1;
  const size_t dot = name.find('.', base);
  const absl::string_view top = name.substr(0, name.find('/'));
  const bool is_metadata = top.size() >= 4 && absl::StartsWith(top, "__") && absl::EndsWith(top, "__");
  if (!member.is_file || is_metadata || dot == absl::string_view::npos || dot == base || dot + 1 == name.size()) {
    return std::nullopt;
  }
  return MemberName{name.substr(0, dot), absl::AsciiStrToLower(name.substr(dot + 1))};
}

ColumnKind KindOfEnding(absl::string_view ending) {
  const absl::string_view last = ending.substr(ending.rfind('.') + 1);
  if (last == "cls" || last == "cls2" || last == "index" || last == "inx") return ColumnKind::kInteger;
  if (last == "txt" || last == "text" || last == "transcript" || last == "id") return ColumnKind::kText;
  return last == "json" || last == "jsn" ? ColumnKind::kJson : ColumnKind::kBytes;
}

template <typename T>
TableWriter<T> WriterOf(const Opening& opening, absl::string_view name) {
  return {opening.resources.cache, opening.NameOf(name), TableWriter<T>::Keep::kIfLarge};
}

class SampleGrouper : public TarScanner::Visitor {
 public:
  explicit SampleGrouper(const Opening& opening)
      : samples_(WriterOf<TarIndex::Sample>(opening, "samples")),
        members_(WriterOf<TarIndex::Member>(opening, "members")),
        keys_(WriterOf<char>(opening, "keys")) {
    ColumnNamed("key", {ColumnKind::kKey});
  }

  bool WantsContents(const TarMember& member) override {
    const std::optional<MemberName> name = SplitName(member);
    const ColumnKind kind = name ? KindOfEnding(name->ending) : ColumnKind::kBytes;
    return (kind == ColumnKind::kInteger || kind == ColumnKind::kJson) && member.bytes.size <= kLongestRead;
  }

  absl::Status Add(const TarMember& member, absl::string_view contents) override {
    std::optional<MemberName> name = SplitName(member);
    if (!name) {
      if (index_.left_out++ == 0) index_.first_left_out = member.name;
      return absl::OkStatus();
    }
    checksum_.AddText(member.name).AddNumber(member.bytes.size).AddText(contents);
    if (samples_.size() == 0 || name->key != key_) BeginSample(name->key);
    const ColumnKind kind = KindOfEnding(name->ending);
    const uint32_t column =
        ColumnNamed(name->ending == "key" ? ".key" : name->ending, {kind, static_cast<uint32_t>(surveyors_.size())});
    if (surveyors_.size() - json_keys_ > kMostEndings) {
      return Unimplemented("its members have over ", FormatCount(kMostEndings), " endings, such as ",
                           Quoted(name->ending), "; an ending begins at a name's first dot, so keep dots out of keys");
    }
    Surveyor* const surveyor = SurveyorAtRow(column);
    if (surveyor == nullptr) return DataLoss("it holds ", Quoted(member.name), " twice; pack it again with one");
    members_.Add({member.bytes, column});
    if (kind == ColumnKind::kInteger && contents.size() == member.bytes.size) {
      surveyor->Add({Cell::Type::kPlain, absl::StripAsciiWhitespace(contents)}, row());
    } else {
      surveyor->AddUnread(member.bytes.size, row());
    }
    if (kind == ColumnKind::kJson) AddJsonKeys(column, name->ending, JsonObjectIn(contents));
    return absl::OkStatus();
  }

  TarIndex Finish(TextIndex& survey) && {
    const uint64_t rows = samples_.size();
    ColumnNamed("", {.owner = static_cast<uint32_t>(surveyors_.size())});
    for (Surveyor& surveyor : surveyors_) {
      surveyor.SkipTo(rows, surveyor.rows());
      survey.columns.push_back(std::move(surveyor.survey()));
      survey.arrays.push_back({{rows}});
    }
    for (const auto& [name, number] : numbers_) {
      const bool is_dropped = json_keys_ > kMostJsonKeys && index_.columns[number].kind == ColumnKind::kJsonKey;
      if (rows > 0 && !name.empty() && !is_dropped) survey.entries.push_back({name, Entry::Kind::kArray, number});
    }
    survey.dialect = {Syntax::kJsonl};
    survey.checksum = checksum_.value();
    survey.FinishTable();
    samples_.Add({members_.size(), keys_.size()});
    index_.samples = samples_.Finish();
    index_.members = members_.Finish();
    index_.keys = keys_.Finish();
    return std::move(index_);
  }

 private:
  uint64_t row() const { return samples_.size() - 1; }

  void BeginSample(absl::string_view key) {
    key_ = std::string(key);
    samples_.Add({members_.size(), keys_.size()});
    keys_.AddAll(key);
    surveyors_[0].Add({Cell::Type::kString, key}, row());
  }

  uint32_t ColumnNamed(const std::string& name, const TarColumn& if_new) {
    const auto [found, is_new] = numbers_.try_emplace(name, surveyors_.size());
    if (!is_new) return found->second;
    index_.columns.push_back(if_new);
    surveyors_.emplace_back(Dialect{Syntax::kJsonl});
    json_keys_ += if_new.kind == ColumnKind::kJsonKey ? 1 : 0;
    return found->second;
  }

  // Null if this sample has a cell there already.
  Surveyor* SurveyorAtRow(uint32_t column) {
    Surveyor& surveyor = surveyors_[column];
    if (surveyor.rows() > row()) return nullptr;
    surveyor.SkipTo(row(), surveyor.rows());
    return &surveyor;
  }

  // A member that is no sound object has none of the keys. Of a key that is there twice, the first counts.
  void AddJsonKeys(uint32_t owner, const std::string& ending, absl::string_view object) {
    const auto ignore = [](absl::string_view, const Cell&) { return absl::OkStatus(); };
    const auto add = [&](absl::string_view path, const Cell& cell) {
      if (json_keys_ > kMostJsonKeys) return absl::OkStatus();
      const uint32_t column =
          ColumnNamed(absl::StrCat(ending, "/", path), {ColumnKind::kJsonKey, owner, std::string(path)});
      if (Surveyor* surveyor = SurveyorAtRow(column)) surveyor->Add(cell, row());
      return absl::OkStatus();
    };
    if (!object.empty() && json_.Parse(object, ignore).ok()) json_.Parse(object, add).IgnoreError();
  }

  TarIndex index_;
  TableWriter<TarIndex::Sample> samples_;
  TableWriter<TarIndex::Member> members_;
  TableWriter<char> keys_;
  std::string key_;
  std::map<std::string, uint32_t> numbers_;
  std::vector<Surveyor> surveyors_;
  size_t json_keys_ = 0;
  JsonRecordParser json_{true};
  StableHash checksum_;
};

// Returns the archive's size. A local one is read only where the scanner wants; a round trip costs more than that
// saves.
absl::StatusOr<uint64_t> ScanTar(const ByteSource& file, bool is_compressed, TarScanner& scanner) {
  const auto add = [&](uint64_t offset, absl::string_view bytes) {
    return About(Printable(file.name()), scanner.Add(offset, bytes));
  };
  uint64_t size = 0;
  if (is_compressed || file.prefetch_room() > 0) {
    SF_RETURN_IF_ERROR(ExpandInto(file, [&](uint64_t offset, absl::string_view bytes) {
      size = offset + bytes.size();
      return add(offset, bytes);
    }));
    return size;
  }
  constexpr uint64_t kBytesAtOnce = 8 << 10;
  std::string bytes;
  for (uint64_t offset = 0; offset < file.size(); offset = scanner.wanted_offset()) {
    bytes.resize(std::min(kBytesAtOnce, file.size() - offset));
    SF_RETURN_IF_ERROR(file.ReadAt(offset, std::as_writable_bytes(std::span(bytes))));
    SF_RETURN_IF_ERROR(add(offset, bytes));
  }
  return file.size();
}

}  // namespace

absl::string_view JsonObjectIn(absl::string_view contents) {
  const absl::string_view text = absl::StripAsciiWhitespace(absl::StripPrefix(contents, kByteOrderMark));
  return contents.size() <= kLongestRead && absl::StartsWith(text, "{") ? text : "";
}

absl::StatusOr<TarIndex> TarIndex::Build(const Opening& opening, TextIndex& survey) {
  const ByteSource& file = *opening.source;
  SF_ASSIGN_OR_RETURN(const std::string head, file.ReadHead(kCompressionHead));
  if (IsCompressed(head)) survey.copy_reason = "it is compressed";
  SampleGrouper grouper(opening);
  TarScanner scanner(grouper);
  SF_ASSIGN_OR_RETURN(survey.text_size, ScanTar(file, IsCompressed(head), scanner));
  SF_RETURN_IF_ERROR(About(Printable(file.name()), scanner.Finish(survey.text_size)));
  TarIndex index = std::move(grouper).Finish(survey);
  SF_ASSIGN_OR_RETURN(const uint64_t ends, EndsChecksum(file));
  survey.checksum = StableHash().AddNumber(survey.checksum).AddNumber(ends).value();
  return index;
}

std::string TarIndex::Save() const {
  return absl::StrCat(ToWire(columns), ToWire(left_out), ToWire(first_left_out), ToWire(samples.Save()),
                      ToWire(members.Save()), ToWire(keys.Save()));
}

std::optional<TarIndex> TarIndex::Load(const Opening& opening, absl::string_view saved, const TextIndex& survey) {
  TarIndex index;
  const auto take_table = [&]<typename T>(absl::string_view name, Table<T>& table) {
    std::string own;
    if (!TakeWire(saved, own)) return false;
    const std::optional<Table<T>> loaded = Table<T>::Load(own, opening.resources.cache, opening.NameOf(name));
    table = loaded.value_or(Table<T>());
    return loaded.has_value();
  };
  const auto is_sound = [&](const TarColumn& each) {
    return each.kind <= ColumnKind::kJsonKey && each.owner < index.columns.size();
  };
  if (!TakeWire(saved, index.columns) || !TakeWire(saved, index.left_out) || !TakeWire(saved, index.first_left_out) ||
      !take_table("samples", index.samples) || !take_table("members", index.members) ||
      !take_table("keys", index.keys) || index.columns.size() != survey.columns.size() ||
      !std::ranges::all_of(index.columns, is_sound) || index.samples.empty() ||
      index.samples.size() - 1 != survey.rows()) {
    return std::nullopt;
  }
  return index;
}

absl::string_view TarIndex::KeyOf(uint64_t row) const {
  const uint64_t end = std::min<uint64_t>(samples[row + 1].key_start, keys.size());
  return absl::string_view(keys.begin(), end).substr(std::min(samples[row].key_start, end));
}

const TarIndex::Member* TarIndex::MemberOf(uint64_t row, uint64_t column) const {
  const uint64_t end = std::min<uint64_t>(samples[row + 1].first_member, members.size());
  for (uint64_t i = samples[row].first_member; i < end; ++i) {
    if (members[i].column == columns[column].owner) return &members[i];
  }
  return nullptr;
}

}  // namespace shardfeed::server
