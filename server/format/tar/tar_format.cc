#include "server/format/tar/tar_format.h"

#include "common/status.h"
#include "common/text.h"
#include "server/format/tar/tar_shard.h"
#include "server/format/text/column_type.h"
#include "server/storage/cached_copy.h"
#include "server/storage/decompression.h"
#include "server/storage/file_system.h"

namespace shardfeed::server {
namespace {

absl::StatusOr<std::optional<ValueRule>> ChooseTarRule(const FieldRequest& request, std::span<const Column> columns) {
  FieldRequest typed = request;
  uint64_t left_out = 0;
  std::string example;
  for (const Column& column : columns) {
    const TarShard& file = TarShard::Of(column);
    if (!typed.dtype) typed.dtype = file.ImpliedType(column.number());
    if (left_out == 0) example = absl::StrCat(Quoted(file.tar().first_left_out), " in ", Printable(file.name()));
    left_out += file.tar().left_out;
  }
  SF_ASSIGN_OR_RETURN(std::optional<ValueRule> rule, ChooseTextRule(typed, columns));
  if (rule && left_out > 0) {
    rule->warning = absl::StrCat("its tars hold ", CountOf(left_out, "member"), " of no sample, such as ", example,
                                 "; links, hidden files and names with no ending are left out");
  }
  return rule;
}

// The file itself, or a copy that is expanded when it is needed.
std::shared_ptr<const ByteSource> ArchiveOf(const Opening& opening, const TextIndex& survey) {
  const std::shared_ptr<const ByteSource>& source = opening.source;
  if (survey.copy_reason.empty()) return source;
  const auto expand = [source](ByteSink sink) { return ExpandInto(*source, sink); };
  FileResources& files = opening.resources.files;
  return DeferCopy(files.disk, files.ExpansionsOf(*opening.source),
                   {source->name(), source->version() + " expanded", survey.copy_reason, expand, source},
                   survey.text_size);
}

class Tar : public Format {
 public:
  Tar()
      : Format({.name = "tar",
                .endings = {{".tar", Ending::kArchiveRank}, {".tgz", Ending::kArchiveRank}},
                .choose_rule = ChooseTarRule,
                .infers_types = true,
                .may_be_compressed = true,
                .starts_with_name = true}) {}

  std::string OptionsKey(const FormatOptions& /*options*/) const override { return KeyOf(); }
  std::string IndexVersion() const override { return "1"; }

  absl::StatusOr<std::unique_ptr<const Shard>> Index(const Opening& opening) const override {
    TextIndex survey;
    SF_ASSIGN_OR_RETURN(TarIndex index, TarIndex::Build(opening, survey));
    return MakeShard(opening, std::move(survey), std::move(index));
  }

  absl::StatusOr<std::unique_ptr<const Shard>> Load(const Opening& opening, absl::string_view saved) const override {
    TextIndex survey;
    if (!TakeWire(saved, survey) || !survey.IsValid()) return nullptr;
    std::optional<TarIndex> index = TarIndex::Load(opening, saved, survey);
    if (!index) return nullptr;
    return MakeShard(opening, std::move(survey), *std::move(index));
  }

 private:
  std::unique_ptr<const Shard> MakeShard(const Opening& opening, TextIndex survey, TarIndex index) const {
    std::shared_ptr<const ByteSource> archive = ArchiveOf(opening, survey);
    return std::make_unique<TarShard>(*this, opening, std::move(survey), std::move(index), std::move(archive));
  }
};

}  // namespace

const Format& TarFormat() {
  static const Tar format;
  return format;
}

}  // namespace shardfeed::server
