#include "server/dataset/subset/rule_subsets.h"

#include <bit>
#include <deque>

#include "absl/strings/match.h"
#include "common/status.h"
#include "server/dataset/subset/filter.h"
#include "server/plan/permutation.h"

namespace shardfeed::server {
namespace {

bool SharesByObject(const DatasetConfig& config) {
  return config.objects || config.layout == LayoutKind::kObjects || config.layout == LayoutKind::kRecords;
}

// A rule, with the fields that it reads. Immutable.
class SubsetRule {
 public:
  static absl::StatusOr<SubsetRule> Bind(const Dataset& dataset, const SampleSet& samples, const SubsetConfig& config) {
    SubsetRule rule(dataset, samples.layout(), config);
    if (config.where) {
      SF_ASSIGN_OR_RETURN(rule.filter_, WhereClause::Bind(*config.where, dataset, samples));
      rule.fields_ = rule.filter_->fields();
    } else if (config.by_field) {
      SF_ASSIGN_OR_RETURN(rule.fields_.emplace_back(), dataset.FindField(*config.by_field));
      SF_RETURN_IF_ERROR(CheckScalar(*rule.fields_[0], samples));
    }
    return rule;
  }

  const std::vector<const Field*>& fields() const { return fields_; }

  // By sample, 1 if it is taken. `values` are by field.
  std::vector<uint8_t> Decide(std::span<const IdRange> ids, size_t count, std::span<const Scalars> values) const {
    if (filter_) return filter_->Evaluate(values, count);
    std::vector<uint8_t> taken;
    for (size_t i = 0; i < count && config_.by_field; ++i) taken.push_back(IsInShare(values[0].KeyAt(i), 0) ? 1 : 0);
    if (config_.by_field) return taken;
    const bool by_row = SharesByRow(dataset_.config(), config_);
    std::optional<size_t> object;
    uint64_t name = 0;
    for (const IdRange range : ids) {
      for (uint64_t id = range.first; id < range.end(); ++id) {
        const SampleLocation place = layout_.SourceOf(id);
        if (std::exchange(object, place.object) != place.object) name = NameOf(place.object);
        // In a folder, a new file moves the rows after it.
        const std::optional<absl::string_view> own = dataset_.ShardOf(place.object).FileOfRow(place.row);
        taken.push_back(IsInShare(name, own ? StableHash().AddText(*own).value() : by_row ? place.row : 0) ? 1 : 0);
      }
    }
    return taken;
  }

 private:
  SubsetRule(const Dataset& dataset, const Layout& layout, const SubsetConfig& config)
      : dataset_(dataset), layout_(layout), config_(config) {}

  // Users' splits depend on every detail of these two.
  uint64_t NameOf(size_t object) const {
    return StableHash()
        .AddText(dataset_.StableNameOf(object))
        .AddText(config_.by_file ? "" : dataset_.PathOf(object))
        .value();
  }

  bool IsInShare(uint64_t name, uint64_t row) const {
    const double place = static_cast<double>(DeriveKey({config_.seed, kShareKey, name, row}) >> 11) * 0x1p-53;
    return config_.share->first <= place && place < config_.share->second;
  }

  const Dataset& dataset_;
  const Layout& layout_;
  const SubsetConfig& config_;
  std::optional<WhereClause> filter_;
  std::vector<const Field*> fields_;
};

// The words of the bitmap for some ids, the first of which is a multiple of 64.
absl::Status MarkIds(const SubsetRule& rule, const SampleSet& samples, bool takes_rest, IdRange part,
                     std::vector<uint64_t>& words) {
  words.resize(DivideRoundingUp(part.count, 64));
  std::deque<ScalarReader> readers;
  for (const Field* field : rule.fields()) readers.emplace_back(*field, samples.layout(), part.end());
  std::vector<Scalars> values(readers.size());
  uint64_t at_once = ScalarsAtOnce({});
  for (const Field* field : rule.fields()) at_once = std::min(at_once, ScalarsAtOnce(*field));
  const uint64_t end = samples.ids().PlacesBefore(part.end());
  for (uint64_t place = samples.ids().PlacesBefore(part.first); place < end; place += at_once) {
    const uint64_t count = std::min(at_once, end - place);
    const std::vector<IdRange> ids = samples.IdsAt({place, count});
    for (size_t f = 0; f < readers.size(); ++f) SF_RETURN_IF_ERROR(readers[f].Read(ids, values[f]));
    const std::vector<uint8_t> taken = rule.Decide(ids, count, values);
    auto next = taken.begin();
    for (const IdRange range : ids) {
      for (uint64_t at = range.first - part.first; at < range.end() - part.first; ++at) {
        words[at / 64] |= static_cast<uint64_t>((*next++ != 0) != takes_rest) << at % 64;
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace

std::vector<std::string> FixedFolders(FileSystem& system, const DatasetConfig& config) {
  std::vector<std::string> folders;
  const auto add = [&](const std::string& folder) {
    const absl::StatusOr<std::string> inside = system.NameOf(folder + "any file", config.folder);
    if (inside.ok()) folders.push_back(inside->substr(0, inside->rfind('/') + 1));
  };
  const auto add_all = [&](const FilePatterns& patterns) {
    for (const auto* texts : {&patterns.files, &patterns.files_from}) {
      for (const std::string& text : *texts) {
        const size_t wildcard = text.find_first_of("*?[{");
        add(text.substr(0, text.rfind('/', wildcard) + 1));
        if (wildcard == std::string::npos) add(text + "/");
      }
    }
  };
  add_all(config.patterns);
  for (const FieldConfig& field : config.fields) add_all(field.patterns);
  return folders;
}

bool IsByRule(const DatasetConfig& config, const SubsetConfig& subset) {
  const SubsetConfig& rule = subset.except ? config.subsets.at(*subset.except) : subset;
  return rule.share || rule.where;
}

bool SharesByRow(const DatasetConfig& config, const SubsetConfig& subset) {
  return subset.share && !subset.by_file && !subset.by_field && !SharesByObject(config);
}

absl::Status CheckRule(const Dataset& dataset, const SampleSet& samples, const SubsetConfig& rule) {
  return SubsetRule::Bind(dataset, samples, rule).status();
}

absl::StatusOr<IdSet> ApplyRule(const Dataset& dataset, const SampleSet& samples, const SubsetConfig& config,
                                bool takes_rest) {
  SF_ASSIGN_OR_RETURN(const SubsetRule rule, SubsetRule::Bind(dataset, samples, config));
  const auto [low, high] = config.share.value_or(std::pair(0.0, 0.0));
  StableHash key;
  key.AddText(config.where.value_or(""))
      .AddNumber(std::bit_cast<uint64_t>(low))
      .AddNumber(std::bit_cast<uint64_t>(high));
  key.AddNumber(config.seed).AddNumber(config.by_file ? 1 : 0).AddNumber(takes_rest ? 1 : 0);
  key.AddNumber(dataset.fingerprint())
      .AddNumber(dataset.files_version())
      .AddNumber(SharesByRow(dataset.config(), config) ? 1 : 0);
  for (const std::string& folder : dataset.fixed_folders()) key.AddText(folder);
  for (const auto& [input, hash] : samples.hashes()) key.AddNumber(hash);
  for (const Field* field : rule.fields()) key.AddNumber(ScalarIdentity(*field, samples));

  return dataset.memos().subsets.Get(key.value(), [&]() -> absl::StatusOr<IdSet> {
    SF_ASSIGN_OR_RETURN(Table<uint64_t> bitmap,
                        dataset.CachedTable("bitmap 1", key.value(), [&](TableWriter<uint64_t>& table) {
                          return ScanInParts<std::vector<uint64_t>>(
                              dataset.threads(), {0, samples.layout().samples()},
                              [&](IdRange part, std::vector<uint64_t>& words) {
                                return MarkIds(rule, samples, takes_rest, part, words);
                              },
                              [&](std::vector<uint64_t>& words) {
                                for (const uint64_t word : words) table.Add(word);
                                return absl::OkStatus();
                              });
                        }));
    return IdSet::OfBitmap(std::move(bitmap), dataset.cache());
  });
}

}  // namespace shardfeed::server
