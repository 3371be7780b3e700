#include "server/rpc/reflection_service.h"

#include <google/protobuf/descriptor.pb.h>

#include <set>

#include "common/status.h"

namespace shardfeed::server {
namespace {

using google::protobuf::FileDescriptor;

void AddWithImports(const FileDescriptor& file, std::set<const FileDescriptor*>& added,
                    ReflectionService::Response& response) {
  if (!added.insert(&file).second) return;
  google::protobuf::FileDescriptorProto message;
  file.CopyTo(&message);
  response.mutable_file_descriptor_response()->add_file_descriptor_proto(message.SerializeAsString());
  for (int i = 0; i < file.dependency_count(); ++i) AddWithImports(*file.dependency(i), added, response);
}

}  // namespace

grpc::Status ReflectionService::ServerReflectionInfo(grpc::ServerContext* context,
                                                     grpc::ServerReaderWriter<Response, Request>* stream) {
  return gate_.Serve(*context, [&](const Caller&) {
    constexpr int kMostCalls = 256;
    const bool has_room = ++calls_ <= kMostCalls;
    for (Request request; has_room && stream->Read(&request) && stream->Write(Answer(request));) continue;
    --calls_;
    if (has_room) return absl::OkStatus();
    return ResourceExhausted("the daemon is at its limit of ", kMostCalls, " reflection calls; end some, or try again");
  });
}

ReflectionService::Response ReflectionService::Answer(const Request& request) const {
  const google::protobuf::DescriptorPool& pool = *google::protobuf::DescriptorPool::generated_pool();
  Response response;
  *response.mutable_original_request() = request;
  const FileDescriptor* file = request.has_file_by_filename()
                                   ? pool.FindFileByName(request.file_by_filename())
                                   : pool.FindFileContainingSymbol(request.file_containing_symbol());
  if (request.has_list_services()) {
    for (const std::string& name : services_) response.mutable_list_services_response()->add_service()->set_name(name);
  } else if (request.has_all_extension_numbers_of_type()) {  // No message here has any.
    response.mutable_all_extension_numbers_response()->set_base_type_name(request.all_extension_numbers_of_type());
  } else if (std::set<const FileDescriptor*> added; file != nullptr) {
    AddWithImports(*file, added, response);
  } else {
    response.mutable_error_response()->set_error_code(grpc::NOT_FOUND);
    response.mutable_error_response()->set_error_message("there is no such file or symbol; list the services");
  }
  return response;
}

}  // namespace shardfeed::server
