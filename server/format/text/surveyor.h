#ifndef SHARDFEED_SERVER_FORMAT_TEXT_SURVEYOR_H_
#define SHARDFEED_SERVER_FORMAT_TEXT_SURVEYOR_H_

#include <string>
#include <vector>

#include "server/format/text/cells.h"

namespace shardfeed::server {

// Takes note of one column's cells, in the order of their rows.
class Surveyor {
 public:
  explicit Surveyor(const Dialect& dialect) : dialect_(dialect) {}

  // One more than the last row that it has been given.
  uint64_t rows() const { return rows_; }

  // The rows since the last are missing, and the first of them is at `line`.
  void SkipTo(uint64_t row, uint64_t line);

  // Adds the next row.
  void Add(const Cell& cell, uint64_t line);

  // Adds a row that is text or bytes, of which only the size is known.
  void AddUnread(uint64_t size, uint64_t line);

  ColumnSurvey& survey() { return survey_; }

 private:
  void Note(Seen kind, absl::string_view text, uint64_t line);
  void NoteValue(absl::string_view text, uint64_t line);
  void NoteList(absl::string_view list, uint64_t line);

  Dialect dialect_;
  ColumnSurvey survey_;
  uint64_t rows_ = 0;
  long double lowest_ = 0;
  long double highest_ = 0;
};

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_TEXT_SURVEYOR_H_
