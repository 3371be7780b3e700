foreach(name admin feed order rendezvous schema view)
  set(source ${CMAKE_CURRENT_SOURCE_DIR}/shardfeed/v1/${name}.proto)
  set(stem ${CMAKE_CURRENT_BINARY_DIR}/shardfeed/v1/${name})
  set(outputs ${stem}.pb.cc ${stem}.pb.h)
  set(service_options)
  if(name MATCHES "admin|feed|rendezvous")
    list(APPEND outputs ${stem}.grpc.pb.cc ${stem}.grpc.pb.h)
    set(service_options --grpc_out=${CMAKE_CURRENT_BINARY_DIR} --plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN})
  endif()
  add_custom_command(
    OUTPUT ${outputs}
    COMMAND ${PROTOC} --proto_path=${CMAKE_CURRENT_SOURCE_DIR} --cpp_out=${CMAKE_CURRENT_BINARY_DIR} ${service_options}
            ${source}
    DEPENDS ${source})
  list(APPEND generated ${outputs})
endforeach()

add_library(shardfeed_generated STATIC ${generated})
target_include_directories(shardfeed_generated SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(shardfeed_generated PUBLIC PkgConfig::grpc)
target_compile_options(shardfeed_generated PRIVATE -O1)

# gRPC serves health itself, but reflection can describe it to grpcurl only if its descriptor is linked in.
set(health grpc/health/v1/health)
set(reflection grpc/reflection/v1alpha/reflection)
add_custom_command(
  OUTPUT ${health}.pb.cc ${reflection}.pb.cc ${reflection}.grpc.pb.cc ${reflection}.grpc.pb.h
  COMMAND ${PROTOC} --proto_path=${GRPC_PROTO_FOLDER} --cpp_out=. ${health}.proto ${reflection}.proto
  COMMAND ${PROTOC} --proto_path=${GRPC_PROTO_FOLDER} --grpc_out=. --plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN}
          ${reflection}.proto)
add_library(shardfeed_standard_services OBJECT ${health}.pb.cc ${reflection}.pb.cc ${reflection}.grpc.pb.cc)
target_link_libraries(shardfeed_standard_services PRIVATE shardfeed_generated)
target_compile_options(shardfeed_standard_services PRIVATE -O0 -Wno-deprecated-declarations)

set(SHARDFEED_UNITS OFF)  # So that a library links only the messages that it uses.
shardfeed_library(shardfeed_proto . shardfeed_common shardfeed_generated)
set_target_properties(shardfeed_generated shardfeed_proto PROPERTIES POSITION_INDEPENDENT_CODE ON)
