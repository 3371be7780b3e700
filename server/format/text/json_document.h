// Files that are one JSON document, with their records in a list.
#ifndef SHARDFEED_SERVER_FORMAT_TEXT_JSON_DOCUMENT_H_
#define SHARDFEED_SERVER_FORMAT_TEXT_JSON_DOCUMENT_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "server/format/text/text_index.h"
#include "server/format/text/text_options.h"
#include "server/storage/byte_source.h"

namespace shardfeed::server {

// Of the value at the start of `text`, by its brackets and quotes alone. Nothing if it may go on past the end.
std::optional<size_t> JsonValueSize(absl::string_view text);

// For a file that is one JSON object: the offset of the list that holds its records. Nothing if the object is a record
// itself, or more follow it. Errors give the cause and the way out.
absl::StatusOr<std::optional<uint64_t>> FindListOfRecords(const ByteSource& source, const TextOptions& options,
                                                          DocumentGuess& guess);

// Whether the guesses about a dataset's files, by their names, can stand together. Gives a warning, or empty text.
absl::StatusOr<std::string> CheckGuesses(std::span<const std::pair<std::string, const DocumentGuess*>> files);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_FORMAT_TEXT_JSON_DOCUMENT_H_
