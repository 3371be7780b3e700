#ifndef SHARDFEED_SERVER_VIEW_VIEW_FIELD_H_
#define SHARDFEED_SERVER_VIEW_VIEW_FIELD_H_

#include "absl/status/statusor.h"
#include "server/view/view.h"

namespace shardfeed::server {

// Checks what a request asks of one field. `windows` may be null. Errors do not name the field.
absl::StatusOr<ViewField> ResolveField(const Field& field, const FieldView& request, const Padding& default_padding,
                                       const WindowsLayout* windows, const std::set<size_t>& more_ragged,
                                       std::optional<uint64_t> max_length);

// Refuses a value that the type can't hold exactly.
absl::Status CheckPaddingValue(double value, DType dtype);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_VIEW_VIEW_FIELD_H_
