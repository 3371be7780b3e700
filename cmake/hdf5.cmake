# The target shardfeed_hdf5. Only HDF5 2.x opens all that 2.x writes, and Debian 12 has 1.10, so `./dev` and pip link
# the next Debian's into the daemon. Plug-ins are still looked for where the system's library has them.
option(SHARDFEED_FETCH_HDF5 "Fetch HDF5 2.x from Debian if the system's is older" ${SKBUILD})
pkg_search_module(hdf5 REQUIRED IMPORTED_TARGET hdf5-serial>=1.10.5 hdf5>=1.10.5)
pkg_get_variable(HDF5_PLUGIN_FOLDER ${hdf5_MODULE_NAME} PluginDir)
add_library(shardfeed_hdf5 INTERFACE)

set(hdf5_folder ${PROJECT_BINARY_DIR}/hdf5)
set(fetched 3)
if(SHARDFEED_FETCH_HDF5 AND hdf5_VERSION VERSION_LESS 2)
  execute_process(COMMAND ${CMAKE_CURRENT_LIST_DIR}/take_hdf5.sh ${hdf5_folder} RESULT_VARIABLE fetched)
  if(fetched EQUAL 3)
    message(WARNING "apt knows no Debian mirror, so HDF5 ${hdf5_VERSION} is used, which can't open all that 2.x writes")
  elseif(NOT fetched EQUAL 0)
    message(FATAL_ERROR "HDF5 2.x could not be fetched; try again, or configure with -DSHARDFEED_FETCH_HDF5=OFF")
  endif()
endif()
if(NOT fetched EQUAL 0)
  target_link_libraries(shardfeed_hdf5 INTERFACE PkgConfig::hdf5)
  return()
endif()

target_include_directories(shardfeed_hdf5 SYSTEM INTERFACE ${hdf5_folder}/include)
target_link_libraries(shardfeed_hdf5 INTERFACE ${hdf5_folder}/libhdf5.a ${SZIP_LIBRARY} z m ${CMAKE_DL_LIBS})
configure_file(${hdf5_folder}/copyright ${PROJECT_BINARY_DIR}/lib/shardfeed/hdf5-copyright.txt COPYONLY)
# A plug-in's calls must reach the library that has loaded it.
set(HDF5_DAEMON_OPTIONS "LINKER:--export-dynamic-symbol=H5*")
