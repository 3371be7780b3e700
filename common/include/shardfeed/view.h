// How a request shapes a dataset's samples. docs/views.md has the details.
#ifndef SHARDFEED_VIEW_H_
#define SHARDFEED_VIEW_H_

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "shardfeed/dtype.h"

namespace shardfeed {

// Cuts consecutive rows into samples. What is left out is as the dataset has it, or else as the comment says.
struct Window {
  std::optional<uint64_t> length;      // Rows in a window.
  std::optional<uint64_t> stride;      // From one window's first row to the next one's; 1.
  std::optional<uint64_t> step;        // From one row of a window to the next; 1.
  std::optional<uint64_t> pad_before;  // Copies of the first row that windows may reach into; 0.
  std::optional<uint64_t> pad_after;   // And of the last; 0.

  auto operator<=>(const Window&) const = default;
};

// How samples of differing shape become one tensor. Their own sizes come in NAME_lengths.
struct Padding {
  bool flat = false;            // No padding: the samples end to end, and NAME_offsets in place of NAME_lengths.
  std::optional<double> value;  // By default the field's padding_idx, or else 0.
  bool left = false;
  uint64_t multiple = 1;             // Pad to a multiple of this,
  std::optional<uint64_t> length;    // or to this, and not to the batch's longest.
  std::optional<uint64_t> truncate;  // Keep at most this many, from the start.

  bool operator==(const Padding&) const = default;
};

// What is done to one field, in the order of the members.
struct FieldView {
  // The field's part of each window, counted in the window's rows.
  std::optional<uint64_t> window_offset;
  std::optional<uint64_t> window_length;

  // Indexes into one sample as numpy writes them, such as "0:3, ::2" or ":, [4, 1, 7]".
  std::string slice;

  // Applies each file's scale_factor, add_offset and _FillValue.
  bool unpack = false;

  // A value that does not fit is an error. Rows of uint8 may be cast to kBytes.
  std::optional<DType> cast;

  // In place of the view's.
  std::optional<Padding> padding;

  // Add NAME_mask, which is true for tokens, and NAME_positions, which counts them from padding_idx + 1 and holds
  // padding_idx elsewhere. Stored values that equal padding_idx are padding too. If it is left out it is the padding's
  // value, and only a field of fixed shape is searched for it.
  bool mask = false;
  bool positions = false;
  std::optional<int64_t> padding_idx;

  // A tensor that the view adds, such as NAME_mask, can have this and nothing else.
  std::string rename;

  // Before all else, turns text into int32 ids by the daemon's tokenizer of this name, such as "default". `chat` does
  // that to a list of messages, by its chat template, and adds NAME_assistant_mask. docs/tokens.md has the details.
  std::optional<std::string> tokenize;
  std::optional<std::string> chat;
  bool special_tokens = false;

  // After the slice, decodes pictures and takes them through these steps, such as "random_resized_crop=224,flip".
  // docs/pictures.md has the details.
  std::string image;

  // In place of `unpack`, gives each channel mean 0 and deviation 1, by the statistics of the subset of this name. An
  // empty name is the whole dataset.
  std::optional<std::string> normalize;

  bool operator==(const FieldView&) const = default;
};

// What a mixture's weights and starts count.
enum class MixBy : uint8_t { kSamples, kTokens };

// Other weights from some point on.
struct Phase {
  uint64_t start = 0;                 // How much has been drawn by then, over all epochs.
  std::optional<MixBy> unit;          // What that counts; as the weights do.
  std::map<std::string, double> mix;  // A source that is left out has 0.

  bool operator==(const Phase&) const = default;
};

// Several datasets as one. docs/batching.md has the details.
struct Mixture {
  // By name. Either each has a weight, or none has and they go by their sizes.
  std::map<std::string, std::optional<double>> sources;

  std::optional<double> temperature;      // A source's weight is its size to the power of 1 / this; 1.
  std::optional<uint64_t> epoch_samples;  // By default the sum of the sizes.
  std::optional<MixBy> mix_by;            // Samples.
  std::vector<Phase> phases;

  bool operator==(const Mixture&) const = default;
};

struct View {
  std::vector<std::string> fields;               // Empty for all.
  std::map<std::string, FieldView> field_views;  // By the name that the dataset gives the field.
  std::string subset;                            // One that the dataset declares.
  Window window;
  Padding padding;

  // Adds source_file, source_object and source_row, which say where each sample starts.
  bool sources = false;

  // With sources it stands in place of the dataset. Without, it changes the settings of one that is a mixture.
  Mixture mixture;
  // Keeps the samples for which an expression over scalar fields holds, such as: score >= 3 and lang == "en"
  std::string where;
  // A field that says how often a stream draws each sample, or one whose classes it draws equally often. Outside a
  // mixture, `mixture.epoch_samples` then sets the number of draws, and `mixture.temperature` tempers the classes.
  std::string weights;
  std::string balance;

  // Adds `labels` for a causal model, from the first ragged field or else the first row of integers.
  bool labels = false;
};

}  // namespace shardfeed

#endif  // SHARDFEED_VIEW_H_
