#ifndef SHARDFEED_SERVER_FORMAT_TEXT_SURVEYED_SHARD_H_
#define SHARDFEED_SERVER_FORMAT_TEXT_SURVEYED_SHARD_H_

#include <memory>
#include <string>
#include <vector>

#include "server/format/format.h"
#include "server/format/text/text_index.h"

namespace shardfeed::server {

// A table whose file does not state its columns' types. They are chosen from a survey of its cells.
class SurveyedShard : public Shard {
 public:
  static const SurveyedShard& Of(const Column& column) { return static_cast<const SurveyedShard&>(*column.file); }

  const TextIndex& index() const { return index_; }
  const ByteSource& text() const { return *text_; }
  const ColumnSurvey& SurveyOf(const Array& array) const { return index_.columns[NumberOf(array)]; }

  // The file and a sighting's line, to start an error with.
  virtual std::string DescribeLine(uint64_t line) const;

  const Type& TypeOf(const Array& array) const override { return types_[NumberOf(array)]; }
  StorageSummary SummarizeStorage(const Array& /*array*/) const override { return {}; }

  std::optional<Found> FindColumn(absl::string_view name) const override;
  std::vector<std::string> ColumnNames() const override;
  std::optional<Node> AbsentColumn() const override { return NodeOf(index_.arrays.size() - 1); }

  Units UnitsOf(const Column& /*column*/, const Projection& /*projection*/) const override {
    return {.rows = index_.rows()};
  }
  const ByteSource* expanded_copy() const override { return index_.copy_reason.empty() ? nullptr : text_.get(); }
  bool is_remote() const override { return text_->prefetch_room() > 0; }
  uint64_t OwnBytes(const Array& /*array*/) const override { return 0; }
  std::optional<ValueSizes> SizesOf(const Column& column) const override;

 protected:
  // `text` has the cells: it is the file itself, or a copy in the cache.
  SurveyedShard(const Format& format, const Opening& opening, TextIndex index, std::shared_ptr<const ByteSource> text);

  const TextIndex index_;
  const std::shared_ptr<const ByteSource> text_;
  std::vector<Type> types_;  // As this file alone suggests.
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_TEXT_SURVEYED_SHARD_H_
