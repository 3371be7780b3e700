#ifndef SHARDFEED_SERVER_VIEW_VIEW_FIELD_H_
#define SHARDFEED_SERVER_VIEW_VIEW_FIELD_H_

#include "server/view/view.h"

namespace shardfeed::server {

// Errors do not name the field. `windows` may be null.
absl::StatusOr<ViewField> ResolveField(const Dataset& dataset, const Field& field, FieldView request,
                                       const Padding& default_padding, const WindowsLayout* windows,
                                       const Shaping& shaping);

// Gives them to the first ragged field, or else the first that is a row of integers. Errors name the field.
absl::Status AddLabels(std::span<ViewField> fields, const View& view);

absl::Status CheckPaddingValue(double value, DType dtype);

}  // namespace shardfeed::server

#endif  // SHARDFEED_SERVER_VIEW_VIEW_FIELD_H_
