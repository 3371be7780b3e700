#ifndef SHARDFEED_SERVER_VIEW_VIEW_H_
#define SHARDFEED_SERVER_VIEW_VIEW_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/arithmetic.h"
#include "server/dataset/dataset.h"
#include "server/transform/encoder.h"
#include "server/transform/transforms.h"
#include "shardfeed/schema.h"
#include "shardfeed/view.h"

namespace shardfeed::server {

// The names of the tensors that a view adds.
inline constexpr char kLengthsSuffix[] = "_lengths";
inline constexpr char kCountsSuffix[] = "_counts";
inline constexpr char kOffsetsSuffix[] = "_offsets";
inline constexpr char kMaskSuffix[] = "_mask";
inline constexpr char kPositionsSuffix[] = "_positions";
inline constexpr char kAssistantSuffix[] = "_assistant_mask";
inline constexpr char kBoxSuffix[] = "_box";
inline constexpr char kLabels[] = "labels";
inline constexpr char kWindowMask[] = "window_mask";
inline constexpr char kSegmentIds[] = "segment_ids";
inline constexpr char kPositionIds[] = "position_ids";
inline constexpr char kCumulativeLengths[] = "cu_seqlens";
inline constexpr char kSegmentOffsets[] = "segment_offsets";
inline constexpr char kSourceDataset[] = "source_dataset";
inline constexpr char kSourceFile[] = "source_file";
inline constexpr char kSourceObject[] = "source_object";
inline constexpr char kSourceRow[] = "source_row";

// The label of what is not to be learnt, as PyTorch's losses have it.
inline constexpr int64_t kIgnoredLabel = -100;

// The memory that one sample's field takes.
struct SampleBytes {
  uint64_t batch = 0;
  uint64_t working = 0;  // While it is collated.
  uint64_t length = 0;   // Along its first ragged dimension.
};

struct PictureField;

// A field as a request wants it.
//
// A sample's dimensions are, where it has them: its rows; the arrays' other dimensions; those of an array type; those
// of a list and its items; and the length of a variable row. A sparse row has its width alone. Each kind has its own
// picks.
struct ViewField {
  const Field* field = nullptr;
  std::string name;
  FieldWindow window;

  bool has_rows = false;
  Pick rows_pick;
  Projection projection{0};
  std::vector<Pick> member_picks;
  std::vector<Pick> list_picks;
  Pick last_pick;

  const ValueLengths* lengths = nullptr;  // Set if the request needs them.
  Dimension value_length;                 // The field's, or as those tell.

  std::vector<Dimension> shape;  // After the picks and truncation, before padding.
  std::vector<bool> dropped;     // By a single index. Such a dimension has size 1 in `shape`.

  std::shared_ptr<const Encoder> encoder;        // If set, the field is text, and a sample's one dimension is its ids.
  std::shared_ptr<const PictureField> pictures;  // If set, the batch has these in place of the values.
  Transforms transforms;
  DType dtype = DType::kUint8;
  bool rows_to_blobs = false;  // The last dimension's bytes become one blob.
  bool is_rendered = false;    // It is a PictureField's tensor, whose shape owes nothing to the stored one.
  Padding padding;
  bool mask = false;
  bool positions = false;
  int64_t padding_idx = 0;
  bool finds_padding = false;  // Values that equal padding_idx are padding.

  // Null, or how the tensors of these names are laid out: as the field is.
  std::shared_ptr<const ViewField> labels;
  std::shared_ptr<const ViewField> assistant_mask;

  uint64_t longest = 0;  // Along its first ragged dimension, before a length filter lowers the bound in `shape`.

  SampleBytes worst;
  SampleBytes usual;  // The same, unless some samples are far above the mean, or may be.

  // What describes its tensor: itself, unless it has pictures.
  const ViewField& tensor() const;

  // The dimensions that are padded or flattened, which a blob's is not.
  size_t padded_rank() const { return shape.size() - (rows_to_blobs ? 1 : 0); }
  std::vector<size_t> RaggedDimensions() const;

  // Of a ragged dimension.
  uint64_t PaddedSize(uint64_t longest) const { return padding.length.value_or(RoundUp(longest, padding.multiple)); }

  // Whether a sample has several rows of numbers that each have their own length.
  bool has_many_variable_rows() const;

  // Whether its first ragged dimension has one size in each sample, which is known without reading.
  bool has_one_length() const;
  bool is_one_variable_row() const { return field->is_variable_row && shape.size() == 1 && has_one_length(); }
  // A bound on that size, from below.
  uint64_t shortest() const;
};

// What shapes a dataset's batches beside the view.
struct Shaping {
  bool is_packed = false;
  bool is_mixed = false;
  bool goes_by_lengths = false;
  std::optional<uint64_t> max_length;              // Longer samples are never read.
  std::map<std::string, std::set<size_t>> ragged;  // By field, the dimensions that are so in other sources.
  const Encoders* encoders = nullptr;
  std::optional<uint64_t> cut_to;  // The tokens that --overlong truncate leaves, if no filter needs the whole length.
};

// A dataset through a view. Immutable.
class ResolvedView {
 public:
  // Errors do not name the dataset.
  static absl::StatusOr<std::shared_ptr<const ResolvedView>> Resolve(std::shared_ptr<const Dataset> dataset,
                                                                     const View& view, const Shaping& shaping = {});

  // The same for some of its samples.
  std::shared_ptr<const ResolvedView> WithSamples(std::shared_ptr<const SampleSet> samples) const;

  const Dataset& dataset() const { return *dataset_; }
  const SampleSet& samples() const { return *samples_; }
  const std::vector<ViewField>& fields() const { return fields_; }
  bool has_sources() const { return has_sources_; }
  bool is_packed() const { return is_packed_; }
  bool is_mixed() const { return is_mixed_; }
  bool has_window_mask() const;
  bool has_pictures() const;

  // Every tensor of a batch, in order.
  Schema Describe() const;

  // Equal on daemons that give the same values for this view, wherever their files lie.
  uint64_t Identity() const;

  // A tensor's name in a batch, given the one that follows from its field.
  std::string FinalName(std::string tensor) const;

  // A bound for one sample, on the tensors that belong to no field.
  uint64_t layout_bytes() const;

  // Of a field that has one length and no encoder, in a view that goes by lengths.
  uint64_t LengthOf(size_t field, uint64_t id, std::vector<Piece>& scratch) const;

  // Why some samples have no such length, and whether one has.
  absl::Status DamageToLengths(size_t field) const;
  bool HasLength(size_t field, uint64_t id, std::vector<Piece>& scratch) const;

  // The sizes of the field's first ragged dimension, for the samples at some places.
  absl::StatusOr<std::vector<uint64_t>> Lengths(absl::string_view field_name, IdRange places) const;

 private:
  uint64_t LengthOf(const ViewField& view, uint64_t id, std::vector<Piece>& scratch) const;

  std::shared_ptr<const Dataset> dataset_;
  std::shared_ptr<const SampleSet> samples_;
  std::vector<ViewField> fields_;
  std::map<std::string, std::string> added_names_;
  bool has_sources_ = false;
  bool is_packed_ = false;
  bool is_mixed_ = false;
};

// Appends the rows that a sample's field takes.
void LocateRows(const Layout& layout, const ViewField& field, uint64_t id, std::vector<Piece>& pieces);

// What a request that names no fields asks for.
std::vector<std::string> ImpliedFields(const Dataset& dataset);

// All fields that are served, as they are, except that those whose files are packed differently are unpacked.
View PlainestView(const Dataset& dataset);

// Whether the stored rows are already what the batch holds.
bool IsReadInPlace(const ViewField& field);

// A sample's shape before padding, given its pieces, without the length of variable rows.
Shape SampleShape(const ViewField& field, std::span<const Piece> pieces);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_VIEW_VIEW_H_
