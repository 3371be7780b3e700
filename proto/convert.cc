#include "proto/convert.h"

#include "common/status.h"
#include "common/text.h"

namespace shardfeed {
namespace {

template <typename T>
using Repeated = google::protobuf::RepeatedPtrField<T>;

void Fill(const Padding& padding, v1::Padding& message) {
  message.set_flat(padding.flat);
  if (padding.value) message.set_value(*padding.value);
  message.set_left(padding.left);
  message.set_multiple(padding.multiple);
  if (padding.length) message.set_length(*padding.length);
  if (padding.truncate) message.set_truncate(*padding.truncate);
}

Padding Read(const v1::Padding& message) {
  return {message.flat(),
          SF_OPTIONAL(message, value),
          message.left(),
          SF_OPTIONAL(message, multiple).value_or(1),
          SF_OPTIONAL(message, length),
          SF_OPTIONAL(message, truncate)};
}

void Fill(const FieldView& field, v1::FieldView& message) {
  if (field.window_offset) message.set_window_offset(*field.window_offset);
  if (field.window_length) message.set_window_length(*field.window_length);
  message.set_slice(ValidUtf8(field.slice));
  message.set_unpack(field.unpack);
  if (field.cast) message.set_cast(std::string(DTypeName(*field.cast)));
  if (field.padding) Fill(*field.padding, *message.mutable_padding());
  message.set_mask(field.mask);
  message.set_positions(field.positions);
  if (field.padding_idx) message.set_padding_idx(*field.padding_idx);
  message.set_rename(ValidUtf8(field.rename));
  if (field.tokenize) message.set_tokenize(ValidUtf8(*field.tokenize));
  if (field.chat) message.set_chat(ValidUtf8(*field.chat));
  message.set_special_tokens(field.special_tokens);
  message.set_image(ValidUtf8(field.image));
  if (field.normalize) message.set_normalize(ValidUtf8(*field.normalize));
}

absl::StatusOr<FieldView> Read(const v1::FieldView& message) {
  FieldView field{.window_offset = SF_OPTIONAL(message, window_offset),
                  .window_length = SF_OPTIONAL(message, window_length),
                  .slice = message.slice(),
                  .unpack = message.unpack(),
                  .mask = message.mask(),
                  .positions = message.positions(),
                  .padding_idx = SF_OPTIONAL(message, padding_idx),
                  .rename = message.rename(),
                  .tokenize = SF_OPTIONAL(message, tokenize),
                  .chat = SF_OPTIONAL(message, chat),
                  .special_tokens = message.special_tokens(),
                  .image = message.image(),
                  .normalize = SF_OPTIONAL(message, normalize)};
  if (message.has_padding()) field.padding = Read(message.padding());
  if (!message.cast().empty()) {
    SF_ASSIGN_OR_RETURN(field.cast, ParseDType(message.cast()));
  }
  return field;
}

v1::Mixture::Unit UnitOf(std::optional<MixBy> unit) {
  return static_cast<v1::Mixture::Unit>(unit ? static_cast<int>(*unit) + 1 : 0);
}

absl::StatusOr<std::optional<MixBy>> Read(v1::Mixture::Unit unit) {
  if (!v1::Mixture::Unit_IsValid(unit)) return InvalidArgument("unit number ", unit, " is unknown; upgrade the daemon");
  return unit == v1::Mixture::UNIT_UNSPECIFIED ? std::nullopt : std::optional(static_cast<MixBy>(unit - 1));
}

void Fill(const std::vector<Attribute>& attributes, Repeated<v1::Attribute>& messages) {
  for (const Attribute& attribute : attributes) {
    v1::Attribute& message = *messages.Add();
    message.set_name(ValidUtf8(attribute.name));
    message.mutable_shape()->Assign(attribute.shape.begin(), attribute.shape.end());
    message.mutable_integers()->Assign(attribute.integers.begin(), attribute.integers.end());
    message.mutable_floats()->Assign(attribute.floats.begin(), attribute.floats.end());
    for (const std::string& text : attribute.strings) message.add_strings(ValidUtf8(text));
  }
}

std::vector<Attribute> Read(const Repeated<v1::Attribute>& messages) {
  std::vector<Attribute> attributes;
  for (const v1::Attribute& message : messages) {
    attributes.push_back({message.name(),
                          {message.shape().begin(), message.shape().end()},
                          {message.integers().begin(), message.integers().end()},
                          {message.floats().begin(), message.floats().end()},
                          {message.strings().begin(), message.strings().end()}});
  }
  return attributes;
}

}  // namespace

// Both enumerations follow ours, after a first value for "unspecified".
v1::Shuffle ToProto(Shuffle shuffle) { return static_cast<v1::Shuffle>(static_cast<int>(shuffle) + 1); }
v1::Tail ToProto(Tail tail) { return static_cast<v1::Tail>(static_cast<int>(tail) + 1); }

absl::StatusOr<std::optional<Shuffle>> FromProto(v1::Shuffle shuffle) {
  if (!v1::Shuffle_IsValid(shuffle)) {
    return InvalidArgument("shuffle number ", shuffle, " is unknown; upgrade the daemon");
  }
  return shuffle == v1::SHUFFLE_UNSPECIFIED ? std::nullopt : std::optional(static_cast<Shuffle>(shuffle - 1));
}

absl::StatusOr<Tail> FromProto(v1::Tail tail) {
  if (!v1::Tail_IsValid(tail)) return InvalidArgument("tail number ", tail, " is unknown; upgrade the daemon");
  return tail == v1::TAIL_UNSPECIFIED ? Tail::kPad : static_cast<Tail>(tail - 1);
}

absl::StatusOr<DType> ParseDType(absl::string_view name) {
  if (const std::optional<DType> dtype = DTypeFromName(name)) return *dtype;
  std::vector<std::string> names;
  for (int i = 0; i <= static_cast<int>(DType::kBFloat16); ++i) names.emplace_back(DTypeName(static_cast<DType>(i)));
  return InvalidArgument(Quoted(name), " is not a known type; choose from ", QuotedList(names));
}

v1::View ToProto(const View& view) {
  v1::View message;
  for (const std::string& name : view.fields) message.add_fields(ValidUtf8(name));
  for (const auto& [name, field] : view.field_views) Fill(field, (*message.mutable_field_views())[ValidUtf8(name)]);
  message.set_subset(ValidUtf8(view.subset));
  v1::Window& window = *message.mutable_window();
  if (view.window.length) window.set_length(*view.window.length);
  if (view.window.stride) window.set_stride(*view.window.stride);
  if (view.window.step) window.set_step(*view.window.step);
  if (view.window.pad_before) window.set_pad_before(*view.window.pad_before);
  if (view.window.pad_after) window.set_pad_after(*view.window.pad_after);
  Fill(view.padding, *message.mutable_padding());
  message.set_sources(view.sources);
  message.set_where(ValidUtf8(view.where));
  message.set_weights(ValidUtf8(view.weights));
  message.set_balance(ValidUtf8(view.balance));
  for (const auto& [name, weight] : view.mixture.sources) {
    v1::Mixture::Source& source = *message.mutable_mixture()->add_sources();
    source.set_dataset(ValidUtf8(name));
    if (weight) source.set_weight(*weight);
  }
  if (view.mixture.temperature) message.mutable_mixture()->set_temperature(*view.mixture.temperature);
  if (view.mixture.epoch_samples) message.mutable_mixture()->set_epoch_samples(*view.mixture.epoch_samples);
  if (view.mixture.mix_by) message.mutable_mixture()->set_mix_by(UnitOf(view.mixture.mix_by));
  for (const Phase& phase : view.mixture.phases) {
    v1::Mixture::Phase& added = *message.mutable_mixture()->add_phases();
    added.set_start(phase.start);
    added.set_unit(UnitOf(phase.unit));
    for (const auto& [name, weight] : phase.mix) (*added.mutable_mix())[ValidUtf8(name)] = weight;
  }
  message.set_labels(view.labels);
  return message;
}

absl::StatusOr<View> FromProto(const v1::View& message) {
  const v1::Window& window = message.window();
  View view{.fields = {message.fields().begin(), message.fields().end()},
            .subset = message.subset(),
            .window = {SF_OPTIONAL(window, length), SF_OPTIONAL(window, stride), SF_OPTIONAL(window, step),
                       SF_OPTIONAL(window, pad_before), SF_OPTIONAL(window, pad_after)},
            .padding = Read(message.padding()),
            .sources = message.sources(),
            .mixture = {{}, SF_OPTIONAL(message.mixture(), temperature), SF_OPTIONAL(message.mixture(), epoch_samples)},
            .where = message.where(),
            .weights = message.weights(),
            .balance = message.balance(),
            .labels = message.labels()};
  SF_ASSIGN_OR_RETURN(view.mixture.mix_by, Read(message.mixture().mix_by()));
  for (const v1::Mixture::Phase& phase : message.mixture().phases()) {
    SF_ASSIGN_OR_RETURN(const std::optional<MixBy> unit, Read(phase.unit()));
    view.mixture.phases.push_back({phase.start(), unit, {phase.mix().begin(), phase.mix().end()}});
  }
  for (const v1::Mixture::Source& source : message.mixture().sources()) {
    if (view.mixture.sources.emplace(source.dataset(), SF_OPTIONAL(source, weight)).second) continue;
    return InvalidArgument("the mixture has ", Quoted(source.dataset()), " twice; name it once");
  }
  for (const auto& entry : message.field_views()) {
    SF_ASSIGN_OR_RETURN(view.field_views[entry.first], Read(entry.second));
  }
  return view;
}

v1::Schema ToProto(const Schema& schema) {
  v1::Schema message;
  message.set_samples(schema.samples);
  for (const FieldSchema& field : schema.fields) {
    v1::FieldSchema& added = *message.add_fields();
    added.set_name(field.name);
    added.set_dtype(std::string(DTypeName(field.dtype)));
    for (const std::optional<uint64_t>& size : field.shape) added.add_shape(size ? static_cast<int64_t>(*size) : -1);
    Fill(field.attributes, *added.mutable_attributes());
  }
  for (const std::string& subset : schema.subsets) message.add_subsets(ValidUtf8(subset));
  Fill(schema.attributes, *message.mutable_attributes());
  for (const SourceSchema& source : schema.sources) {
    v1::SourceSchema& added = *message.add_sources();
    added.set_name(ValidUtf8(source.name));
    added.set_first_id(source.first_id);
    added.set_samples(source.samples);
  }
  return message;
}

absl::StatusOr<Schema> FromProto(const v1::Schema& message) {
  Schema schema{
      message.samples(), {}, {message.subsets().begin(), message.subsets().end()}, Read(message.attributes())};
  for (const v1::FieldSchema& field : message.fields()) {
    SF_ASSIGN_OR_RETURN(const DType dtype, ParseDType(field.dtype()));
    FieldSchema& added = schema.fields.emplace_back(FieldSchema{field.name(), dtype, {}, Read(field.attributes())});
    for (const int64_t size : field.shape()) {
      added.shape.push_back(size < 0 ? std::nullopt : std::optional<uint64_t>(size));
    }
  }
  for (const v1::SourceSchema& source : message.sources()) {
    schema.sources.push_back({source.name(), source.first_id(), source.samples()});
  }
  return schema;
}

}  // namespace shardfeed
