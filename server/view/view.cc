#include "server/view/view.h"

#include <algorithm>
#include <functional>
#include <set>

#include "common/status.h"
#include "common/text.h"
#include "server/base/hash.h"
#include "server/format/column_reads.h"
#include "server/view/picture_field.h"
#include "server/view/view_field.h"

namespace shardfeed::server {
namespace {

using SchemaShape = std::vector<std::optional<uint64_t>>;

// Of the first `rank` dimensions, as padded.
SchemaShape ShapeOf(const ViewField& field, size_t rank) {
  SchemaShape shape;
  for (size_t d = 0; d < rank; ++d) {
    if (!field.dropped[d]) shape.push_back(field.shape[d].ragged ? field.padding.length : field.shape[d].most);
  }
  return shape;
}

// A tensor that follows a renamed field goes by either of that field's names.
std::optional<std::string> AddedTensorNamed(const std::string& name, const Schema& schema,
                                            const std::vector<ViewField>& fields) {
  std::vector<std::string> spellings = {name};
  for (const ViewField& field : fields) {
    const std::string& stored = field.field->name;
    if (name.starts_with(stored + "_")) spellings.push_back(field.name + name.substr(stored.size()));
  }
  for (const std::string& spelling : spellings) {
    const auto is_named = [&](const auto& each) { return each.name == spelling; };
    if (std::ranges::any_of(schema.fields, is_named) && std::ranges::none_of(fields, is_named)) return spelling;
  }
  return std::nullopt;
}

void AddTensors(const ViewField& field, std::vector<FieldSchema>& tensors) {
  const SchemaShape shape = ShapeOf(field, field.padded_rank());
  tensors.push_back({field.name, field.dtype, shape, field.field->attributes});
  size_t ragged = field.RaggedDimensions().size();
  const bool nested = field.has_many_variable_rows();
  if (nested) {
    tensors.push_back({field.name + kLengthsSuffix, DType::kInt64, ShapeOf(field, field.shape.size() - 1)});
    --ragged;
  }
  if (ragged > 0) {
    const char* suffix = nested ? kCountsSuffix : field.padding.flat ? kOffsetsSuffix : kLengthsSuffix;
    tensors.push_back({field.name + suffix, DType::kInt64, ragged == 1 ? SchemaShape() : SchemaShape{ragged}});
  }
  if (field.mask) tensors.push_back({field.name + kMaskSuffix, DType::kBool, {shape[0]}});
  if (field.positions) tensors.push_back({field.name + kPositionsSuffix, DType::kInt64, {shape[0]}});
  for (const auto& added : {field.assistant_mask, field.labels}) {
    if (added != nullptr) tensors.push_back({added->name, added->dtype, shape});
  }
}

}  // namespace

std::vector<size_t> ViewField::RaggedDimensions() const {
  std::vector<size_t> ragged;
  for (size_t d = 0; d < padded_rank(); ++d) {
    if (shape[d].ragged) ragged.push_back(d);
  }
  return ragged;
}

const ViewField& ViewField::tensor() const { return pictures == nullptr ? *this : pictures->tensor; }

bool ViewField::has_many_variable_rows() const {
  return field->is_variable_row && !is_rendered && !rows_to_blobs && shape.back().ragged &&
         std::count(dropped.begin(), dropped.end() - 1, false) > 0;
}

bool ViewField::has_one_length() const {
  const auto ragged = std::find_if(shape.begin(), shape.end(), std::mem_fn(&Dimension::ragged));
  if (field->is_list) return !field->is_variable_row && ragged != shape.end();
  const bool is_variable = field->is_variable_row && ragged + 1 == shape.end();
  return ragged != shape.end() && (!is_variable || shape.size() == 1);
}

uint64_t ViewField::shortest() const {
  if (has_rows) return shape[0].ragged && rows_pick.IsAll() ? field->rows.least : 0;
  return is_one_variable_row() && last_pick.IsAll() ? value_length.least : 0;
}

bool IsReadInPlace(const ViewField& view) {
  const Field& field = *view.field;
  const auto takes_all = [](const Pick& pick) { return pick.IsAll(); };
  return field.elements_are_values && field.sparse_indices == nullptr && view.transforms.empty() &&
         view.labels == nullptr && view.pictures == nullptr && view.dtype == field.dtype &&
         view.RaggedDimensions().empty() && std::all_of(view.member_picks.begin(), view.member_picks.end(), takes_all);
}

absl::StatusOr<std::shared_ptr<const ResolvedView>> ResolvedView::Resolve(std::shared_ptr<const Dataset> dataset,
                                                                          const View& view, const Shaping& shaping) {
  auto resolved = std::make_shared<ResolvedView>();
  SF_ASSIGN_OR_RETURN(resolved->samples_, dataset->Samples(view.subset, view.window, view.where));
  std::vector<std::string> names = view.fields;
  if (names.empty()) {
    names = ImpliedFields(*dataset);
  }
  const std::set<std::string> asked(names.begin(), names.end());
  for (const auto& [name, ignored] : view.field_views) {
    if (dataset->FieldNamed(name) != nullptr && !asked.contains(name)) {
      return InvalidArgument("the field ", Quoted(name), " is shaped but not asked for; add it to --fields");
    }
  }
  for (const std::string& name : names) {
    SF_ASSIGN_OR_RETURN(const Field* field, dataset->FindField(name));
    const auto request = view.field_views.find(name);
    absl::StatusOr<ViewField> shaped =
        ResolveField(*dataset, *field, request == view.field_views.end() ? FieldView() : request->second, view.padding,
                     resolved->samples_->windows(), shaping);

    if (!shaped.ok()) return About(absl::StrCat("field ", Quoted(name)), shaped.status());
    resolved->fields_.push_back(*std::move(shaped));
  }
  if (view.labels) SF_RETURN_IF_ERROR(AddLabels(resolved->fields_, view));
  resolved->dataset_ = std::move(dataset);
  resolved->has_sources_ = view.sources;
  resolved->is_packed_ = shaping.is_packed;
  resolved->is_mixed_ = shaping.is_mixed;

  // What names no field may rename a tensor that the view adds.
  const Schema before = resolved->Describe();
  for (const auto& [name, request] : view.field_views) {
    const absl::Status as_field = resolved->dataset_->FindField(name).status();
    if (as_field.ok()) continue;
    const std::optional<std::string> added = AddedTensorNamed(name, before, resolved->fields_);
    if (request.rename.empty() || request != FieldView{.rename = request.rename} || !added) return as_field;
    if (!resolved->added_names_.emplace(*added, request.rename).second) {
      return InvalidArgument(Quoted(*added), " is renamed twice, by its field's old name and its new; keep one");
    }
  }

  std::set<std::string> taken;
  for (const FieldSchema& tensor : resolved->Describe().fields) {
    if (taken.insert(tensor.name).second) continue;
    return InvalidArgument("a batch would have two fields named ", Quoted(tensor.name),
                           "; ask for each once, or use --rename");
  }
  return resolved;
}

std::shared_ptr<const ResolvedView> ResolvedView::WithSamples(std::shared_ptr<const SampleSet> samples) const {
  auto narrowed = std::make_shared<ResolvedView>(*this);
  narrowed->samples_ = std::move(samples);
  return narrowed;
}

std::string ResolvedView::FinalName(std::string tensor) const {
  const auto found = added_names_.find(tensor);
  return found == added_names_.end() ? std::move(tensor) : std::string(found->second);
}

bool ResolvedView::has_window_mask() const {
  const WindowsLayout* windows = samples_->windows();
  return windows != nullptr && windows->shape().pad_before + windows->shape().pad_after > 0;
}

bool ResolvedView::has_pictures() const {
  return std::ranges::any_of(fields_, [](const ViewField& field) { return field.pictures != nullptr; });
}

// The fingerprint covers the files, but not which field takes what from them.
uint64_t ResolvedView::Identity() const {
  const DatasetConfig& dataset = dataset_->config();
  StableHash hash;
  hash.AddNumber(dataset_->fingerprint());
  for (const auto& [input, value] : samples_->hashes()) hash.AddNumber(value);
  std::map<std::string, const FieldConfig*> configs;
  for (const FieldConfig& config : dataset.fields) configs[config.name] = &config;
  for (const ViewField& field : fields_) {
    hash.AddText(field.name).AddText(DTypeName(field.dtype)).AddNumber(field.transforms.of_stored_rows.size());
    if (field.encoder != nullptr) hash.AddNumber(field.encoder->hash()).AddText(field.encoder->library());
    const auto found = configs.find(field.field->name);
    if (found == configs.end()) continue;
    const FieldConfig& config = *found->second;
    for (const auto& text : {config.attribute, config.offsets, config.lengths}) hash.AddText(text.value_or(""));
    for (const std::string& part : config.stack) hash.AddText(part);
    hash.AddText(config.Path()).AddText(config.default_value.value_or(DefaultValue()).text);
    hash.AddNumber(config.window_offset.value_or(0)).AddNumber(config.window_length.value_or(0));
    if (const auto& columns = field.field->columns; !columns.empty() && columns[0].file != nullptr) {
      const Shard& first = *columns[0].file;
      hash.AddNumber(first.tree().checksum).AddText(first.format().OptionsKey(config.options.Over(dataset.options)));
    }
  }
  return hash.value();
}

Schema ResolvedView::Describe() const {
  Schema schema{.samples = samples_->size(), .attributes = dataset_->attributes()};
  for (const ViewField& field : fields_) {
    AddTensors(field.tensor(), schema.fields);
    if (field.pictures == nullptr || !field.pictures->transform->output().has_box) continue;
    SchemaShape shape(field.pictures->frames.begin(), field.pictures->frames.end());
    shape.emplace_back(kBoxNumbers);
    schema.fields.push_back({field.name + kBoxSuffix, DType::kInt64, shape});
  }
  if (has_window_mask()) schema.fields.push_back({kWindowMask, DType::kBool, {samples_->windows()->shape().length}});
  if (has_sources_) {
    if (is_mixed_) schema.fields.push_back({kSourceDataset, DType::kString});
    schema.fields.insert(schema.fields.end(),
                         {{kSourceFile, DType::kString}, {kSourceObject, DType::kString}, {kSourceRow, DType::kInt64}});
  }
  for (const char* name : {kSegmentIds, kPositionIds, kCumulativeLengths, kSegmentOffsets}) {
    if (is_packed_) schema.fields.push_back({name});  // No client sees these, but their names are taken.
  }
  for (FieldSchema& tensor : schema.fields) tensor.name = FinalName(std::move(tensor.name));
  for (const auto& [name, ignored] : dataset_->config().subsets) schema.subsets.push_back(name);
  return schema;
}

uint64_t ResolvedView::layout_bytes() const {
  return (has_sources_ ? dataset_->longest_source() + dataset_->config().name.size() + 32 : 0) +
         (has_window_mask() ? samples_->windows()->shape().length : 0);
}

uint64_t ResolvedView::LengthOf(size_t field, uint64_t id, std::vector<Piece>& pieces) const {
  return LengthOf(fields_[field], id, pieces);
}

absl::Status ResolvedView::DamageToLengths(size_t field) const {
  const ViewField& view = fields_[field];
  return view.lengths != nullptr && (view.field->is_list || view.is_one_variable_row()) ? view.lengths->damage
                                                                                        : absl::OkStatus();
}

bool ResolvedView::HasLength(size_t field, uint64_t id, std::vector<Piece>& pieces) const {
  if (DamageToLengths(field).ok()) return true;
  pieces.clear();
  LocateRows(samples_->layout(), fields_[field], id, pieces);
  return fields_[field].lengths->by_column[pieces[0].column][pieces[0].rows.first] != kUnreadLength;
}

uint64_t ResolvedView::LengthOf(const ViewField& view, uint64_t id, std::vector<Piece>& pieces) const {
  pieces.clear();
  LocateRows(samples_->layout(), view, id, pieces);
  if (view.field->is_list || view.is_one_variable_row()) {
    const Pick& pick = view.field->is_list ? view.list_picks[0] : view.last_pick;
    return pick.Count(view.lengths->by_column[pieces[0].column][pieces[0].rows.first]);
  }

  if (!view.has_rows || !view.shape[0].ragged) {
    return SampleShape(view,
                       pieces)[std::find_if(view.shape.begin(), view.shape.end(), std::mem_fn(&Dimension::ragged)) -
                               view.shape.begin()];
  }
  uint64_t rows = 0;
  for (const Piece& piece : pieces) rows += piece.rows.count;
  return rows;
}

void LocateRows(const Layout& layout, const ViewField& field, uint64_t id, std::vector<Piece>& pieces) {
  if (field.rows_pick.IsAll()) return layout.Locate(*field.field, field.window, id, pieces);
  std::vector<Piece> all;
  layout.Locate(*field.field, field.window, id, all);
  std::vector<uint64_t> starts = {0};
  for (const Piece& piece : all) starts.push_back(starts.back() + piece.rows.count);
  for (const Run run : field.rows_pick.Resolve(starts.back())) {
    for (uint64_t at = run.first; at < run.end(); at += pieces.back().rows.count) {
      const size_t i = std::upper_bound(starts.begin(), starts.end(), at) - starts.begin() - 1;
      pieces.push_back({all[i].column, {all[i].rows.first + at - starts[i], std::min(run.end(), starts[i + 1]) - at}});
    }
  }
}

absl::StatusOr<std::vector<uint64_t>> ResolvedView::Lengths(absl::string_view field_name, IdRange places) const {
  const auto field =
      std::find_if(fields_.begin(), fields_.end(), [&](const ViewField& other) { return other.name == field_name; });
  if (field == fields_.end()) {
    std::vector<std::string> names;
    for (const ViewField& other : fields_) names.push_back(other.name);
    return NotFound("it has no field ", Quoted(field_name), "; choose from ", QuotedList(names));
  }
  if (field->encoder != nullptr) {
    return InvalidArgument("the lengths of ", Quoted(field_name),
                           " are known only as it is tokenised; batch by them with --max-tokens or --pack");
  }
  if (!field->has_one_length()) {
    return InvalidArgument("the field ", Quoted(field_name),
                           " does not have one length for each sample; name a ragged field");
  }
  ViewField measured = *field;
  if (measured.field->is_list || measured.is_one_variable_row()) {
    SF_ASSIGN_OR_RETURN(measured.lengths, dataset_->LengthsOf(*measured.field));
    SF_RETURN_IF_ERROR(measured.lengths->damage);
  }
  std::vector<uint64_t> lengths;
  std::vector<Piece> pieces;
  for (uint64_t place = places.first; place < places.end(); ++place) {
    lengths.push_back(LengthOf(measured, samples_->IdAt(place), pieces));
  }
  return lengths;
}

std::vector<std::string> ImpliedFields(const Dataset& dataset) {
  std::vector<std::string> names;
  for (const Field& field : dataset.fields()) names.push_back(field.name);
  for (const Dataset::Withheld& withheld : dataset.withheld()) {
    if (withheld.is_implied) names.push_back(withheld.name);
  }
  return names;
}

View PlainestView(const Dataset& dataset) {
  View view;
  for (const Field& field : dataset.fields()) {
    view.fields.push_back(field.name);
    view.field_views[field.name].unpack = !field.scaling_conflict.empty();
  }
  return view;
}

Shape SampleShape(const ViewField& field, std::span<const Piece> pieces) {
  Shape shape;
  for (size_t d = 0; d < field.shape.size() - (field.field->is_variable_row ? 1 : 0); ++d) {
    shape.push_back(field.shape[d].ragged ? 0 : field.shape[d].most);
  }
  if (pieces.empty() || field.field->sparse_indices != nullptr) return shape;
  if (field.has_rows) {
    shape[0] = 0;
    for (const Piece& piece : pieces) shape[0] += piece.rows.count;
  }
  const Shape row = field.projection.RowShape(field.field->columns[pieces[0].column].shape());
  std::copy(row.begin(), row.end(), shape.begin() + (field.has_rows ? 1 : 0));
  return shape;
}

}  // namespace shardfeed::server
