#include "server/format/text/text_formats.h"

#include "common/status.h"
#include "server/format/text/column_type.h"
#include "server/format/text/scanner.h"
#include "server/format/text/text_shard.h"
#include "server/storage/cached_copy.h"
#include "server/storage/file_system.h"

namespace shardfeed::server {
namespace {

// The file's bytes in UTF-8: itself, or a copy that is made when it is needed.
std::shared_ptr<const ByteSource> TextOf(const Opening& opening, const TextIndex& index) {
  const std::shared_ptr<const ByteSource>& source = opening.source;
  if (index.copy_reason.empty()) return source;
  const TextEncoding encoding = TextOptions::From(opening.options).encoding.value_or(TextEncoding::kUnicode);
  FileResources& files = opening.resources.files;
  return DeferCopy(
      files.disk, files.ExpansionsOf(*source),
      {source->name(), absl::StrCat(source->version(), " as text ", static_cast<int>(encoding)), index.copy_reason,
       [source, encoding](ByteSink sink) { return ReadAsUtf8(*source, encoding, sink); }, source},
      index.text_size);
}

class TextFormat : public Format {
 public:
  TextFormat(absl::string_view name, Syntax syntax, std::vector<Ending> endings)
      : Format({.name = name,
                .endings = std::move(endings),
                .options = TextOptions::Specs(),
                .choose_rule = ChooseTextRule,
                .infers_types = true,
                .may_be_compressed = true,
                .may_be_web_page = syntax == Syntax::kLines}),
        syntax_(syntax) {}

  std::string OptionsKey(const FormatOptions& options) const override {
    const TextOptions text = TextOptions::From(options);
    return KeyOf(options.format, text.delimiter, text.header, text.columns, text.quotes, text.decimal, text.encoding,
                 text.skip_lines, text.keeps_blank_lines) +
           (text.skips_bad_lines ? "+skips" : "") + (text.records ? "+records " + *text.records : "") +
           (text.gives_lines ? "+lines" : "");
  }

  std::string IndexVersion() const override { return "4"; }

  absl::StatusOr<std::unique_ptr<const Shard>> Index(const Opening& opening) const override {
    const TextOptions options = TextOptions::From(opening.options);
    TableWriter<uint64_t> row_starts(opening.resources.cache, opening.NameOf("rows"),
                                     TableWriter<uint64_t>::Keep::kIfLarge);
    Scanner scanner(*opening.source, syntax_, options, row_starts, opening.resources.files.long_record);
    StreamHash checksum;
    const auto add = [&](uint64_t, absl::string_view bytes) {
      checksum.Add(bytes);
      return scanner.Add(bytes);
    };
    const TextEncoding encoding = options.encoding.value_or(TextEncoding::kUnicode);
    SF_ASSIGN_OR_RETURN(std::string reason, WhyDecoded(*opening.source, encoding));
    SF_RETURN_IF_ERROR(ReadAsUtf8(*opening.source, encoding, add));
    SF_ASSIGN_OR_RETURN(TextIndex index, scanner.Finish());
    index.checksum = checksum.value();
    index.copy_reason = std::move(reason);
    std::shared_ptr<const ByteSource> text = TextOf(opening, index);
    return std::make_unique<TextShard>(*this, opening, std::move(index), row_starts.Finish(), std::move(text));
  }

  absl::StatusOr<std::unique_ptr<const Shard>> Load(const Opening& opening, absl::string_view saved) const override {
    TextIndex index;
    if (!TakeWire(saved, index) || !index.IsValid()) return nullptr;
    std::optional<Table<uint64_t>> row_starts =
        Table<uint64_t>::Load(std::string(saved), opening.resources.cache, opening.NameOf("rows"));
    if (!row_starts || row_starts->empty() || row_starts->size() - 1 != index.rows()) return nullptr;
    std::shared_ptr<const ByteSource> text = TextOf(opening, index);
    return std::make_unique<TextShard>(*this, opening, std::move(index), *std::move(row_starts), std::move(text));
  }

 private:
  const Syntax syntax_;
};

}  // namespace

const Format& JsonLinesFormat() {
  static const TextFormat format("jsonl", Syntax::kJsonl, {{".jsonl"}, {".ndjson"}, {".json", 2}});
  return format;
}

const Format& CsvFormat() {
  static const TextFormat format("csv", Syntax::kCsv, {{".csv"}});
  return format;
}

const Format& TsvFormat() {
  static const TextFormat format("tsv", Syntax::kTsv, {{".tsv"}});
  return format;
}

const Format& LinesFormat() {
  static const TextFormat format("lines", Syntax::kLines, {{".txt", 3}});
  return format;
}

}  // namespace shardfeed::server
