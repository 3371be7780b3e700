#include "server/format/megatron/megatron_format.h"

#include <cstring>

#include "common/status.h"
#include "common/text.h"
#include "server/format/array/array_shard.h"
#include "server/format/detection.h"
#include "server/format/file_set.h"
#include "server/format/megatron/token_index.h"

namespace shardfeed::server {
namespace {

TokenRun TokenRunAt(const std::byte* reference) {
  TokenRun run;
  std::memcpy(&run, reference, sizeof(run));
  return run;
}

// One column, whose elements refer to rows of tokens in the .bin file.
class MegatronShard : public Shard {
 public:
  MegatronShard(const Format& format, const Opening& opening, const TokenIndex& index)
      : Shard(format, opening, columns_),
        index_(index),
        columns_{.arrays = {{{index.rows()}}}, .checksum = index.checksum},
        type_{sizeof(TokenRun), {{.kind = ValueKind::kVariableRow, .dtype = index.dtype, .size = sizeof(TokenRun)}}} {
    if (index.rows() > 0) columns_.entries.push_back({"tokens"});
    columns_.FinishTable();
  }

  std::string Save() const override { return ToWire(index_); }
  const Type& TypeOf(const Array& /*array*/) const override { return type_; }
  StorageSummary SummarizeStorage(const Array& /*array*/) const override { return {}; }
  std::optional<Node> SoleColumn() const override { return NodeOf(0); }
  bool points_outside() const override { return true; }

  absl::StatusOr<std::unique_ptr<OtherFiles>> FindOtherFiles(const Array& /*array*/, FileSet& set) const override {
    const std::string own = CompanionOf(name().substr(name().rfind('/') + 1), format());
    SF_ASSIGN_OR_RETURN(std::shared_ptr<const ByteSource> tokens, set.OpenBytes(*this, own));
    if (tokens->size() != index_.token_bytes) {
      return DataLoss("it describes ", CountOf(index_.token_bytes, "byte"), " but ", Quoted(own), " has ",
                      FormatCount(tokens->size()), "; restore both files from a good copy");
    }
    return std::make_unique<OtherFiles>(OtherFiles{{{own, {std::move(tokens)}}}});
  }

  Units UnitsOf(const Column& /*column*/, const Projection& /*projection*/) const override {
    return {.rows = index_.rows()};
  }

  void AddRanges(const Column& /*column*/, const Projection& /*projection*/, Run rows,
                 RangeSet& ranges) const override {
    index_.AddRanges(*source(), rows, ranges);
  }

  std::unique_ptr<RowReader> NewReader() const override { return std::make_unique<Reader>(); }

  std::optional<ValueSizes> SizesOf(const Column& /*column*/) const override { return ValueSizes{index_.token_bytes}; }

  absl::StatusOr<std::vector<std::string>> Follow(const Column& column, References references) const override {
    RangeSet remote;
    for (const std::byte* reference : references) AddValueRange(column, reference, remote);
    const Tickets tickets = remote.SendNow();
    std::vector<std::string> rows;
    for (const std::byte* reference : references) {
      const ByteSpan bytes = BytesAt(reference);
      SF_RETURN_IF_ERROR(TokensOf(column).ReadAt(
          bytes.offset, std::as_writable_bytes(std::span(rows.emplace_back(bytes.size, '\0')))));
    }
    return rows;
  }

  absl::StatusOr<std::vector<uint64_t>> LengthsAt(const Column& /*column*/, References references) const override {
    std::vector<uint64_t> lengths;
    for (const std::byte* reference : references) lengths.push_back(TokenRunAt(reference).count);
    return lengths;
  }

  bool LocatesValues(const Column& /*column*/) const override { return true; }
  void AddValueRange(const Column& column, const std::byte* reference, RangeSet& ranges) const override {
    ranges.Add(TokensOf(column), BytesAt(reference));
  }

 private:
  class Reader : public RowReader {
   public:
    absl::Status Queue(const Column& column, const Projection& /*projection*/, Run rows, std::byte* out) override {
      const auto& file = static_cast<const MegatronShard&>(*column.file);
      return file.index_.Locate(*file.source(), rows, {reinterpret_cast<TokenRun*>(out), rows.count});
    }
    absl::Status Flush() override { return absl::OkStatus(); }
  };

  static const ByteSource& TokensOf(const Column& column) { return *column.others->by_name.begin()->second.source; }

  ByteSpan BytesAt(const std::byte* reference) const {
    const TokenRun run = TokenRunAt(reference);
    return {run.offset, run.count * DTypeSize(index_.dtype)};
  }

  const TokenIndex index_;
  Tree columns_;
  const Type type_;
};

absl::StatusOr<OptionValue> ParseMegatronRows(const OptionValue& written) {
  const auto& text = std::get<std::string>(written);
  if (text == "sequences" || text == "documents") return text == "documents";
  return InvalidArgument(Quoted(text), R"( is no choice; write "sequences" or "documents")");
}

class Megatron : public Format {
 public:
  Megatron()
      : Format({.name = "megatron",
                .endings = {{".idx"}},
                .magic = kTokenIndexMagic,
                .companion = ".bin",
                .options = {{"rows", OptionSpec::Kind::kText, ParseMegatronRows}},
                .choose_rule = CheckNothingDeclared}) {}

  std::string OptionsKey(const FormatOptions& options) const override { return KeyOf(options.Get<bool>("rows")); }
  std::string IndexVersion() const override { return "1"; }

  absl::StatusOr<std::unique_ptr<const Shard>> Index(const Opening& opening) const override {
    SF_ASSIGN_OR_RETURN(const TokenIndex index,
                        TokenIndex::Read(*opening.source, opening.options.Get<bool>("rows").value_or(false)));
    return std::make_unique<MegatronShard>(*this, opening, index);
  }

  absl::StatusOr<std::unique_ptr<const Shard>> Load(const Opening& opening, absl::string_view saved) const override {
    TokenIndex index;
    if (!FromWire(saved, index) || !index.Fits(opening.source->size()) ||
        (index.by_document && index.document_bounds == 0)) {
      return nullptr;
    }
    return std::make_unique<MegatronShard>(*this, opening, index);
  }
};

}  // namespace

const Format& MegatronFormat() {
  static const Megatron format;
  return format;
}

}  // namespace shardfeed::server
