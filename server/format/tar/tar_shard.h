#ifndef SHARDFEED_SERVER_FORMAT_TAR_TAR_SHARD_H_
#define SHARDFEED_SERVER_FORMAT_TAR_TAR_SHARD_H_

#include <memory>

#include "server/format/tar/tar_index.h"
#include "server/format/text/surveyed_shard.h"

namespace shardfeed::server {

// A WebDataset tar. Each member is read alone, where it lies.
class TarShard : public SurveyedShard {
 public:
  TarShard(const Format& format, const Opening& opening, TextIndex survey, TarIndex tar,
           std::shared_ptr<const ByteSource> archive);

  static const TarShard& Of(const Column& column) { return static_cast<const TarShard&>(*column.file); }

  const TarIndex& tar() const { return tar_; }

  // What its members' ending implies, unless it is a key of JSON.
  std::optional<DType> ImpliedType(uint64_t column) const;

  std::string Save() const override { return ToWire(index_) + tar_.Save(); }
  std::string DescribeRow(uint64_t row) const override;
  std::string DescribeLine(uint64_t line) const override { return DescribeRow(line); }
  std::vector<std::string> ColumnNames() const override;
  bool IsOptional(const Array& /*array*/) const override { return true; }

  void AddRanges(const Column& column, const Projection& projection, Run rows, RangeSet& ranges) const override;
  std::unique_ptr<RowReader> NewReader() const override;
  DirectRead PlanRead(const Column& column, const Projection& projection, Run rows) const override;

 private:
  const TarIndex tar_;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_TAR_TAR_SHARD_H_
