cmake_minimum_required(VERSION 4.0)
project(cowl VERSION 0.1.0 LANGUAGES CXX)

option(COWL_BUILD_TESTS "Build the unit tests" OFF)
option(COWL_FUZZ "Link the fuzz targets with libFuzzer" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
add_compile_options(-Wall -Wextra -Wno-sign-compare -Wno-missing-field-initializers)
add_compile_options(-fPIC -fno-semantic-interposition) # one set of objects serves libcowl.so too
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-fpch-preprocess>) # lets ccache see the header
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-dangling-reference>) # misfires on shared arrays

find_package(Arrow REQUIRED)
find_package(ArrowCompute REQUIRED)
find_package(Parquet REQUIRED)
find_package(absl REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(CLI11 REQUIRED)
find_package(simdjson REQUIRED)
find_package(ZLIB REQUIRED)
find_package(CURL REQUIRED)
find_package(pugixml REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(yaml-cpp REQUIRED)
find_package(ICU REQUIRED COMPONENTS uc i18n)
find_library(AWS_CORE_LIBRARY aws-cpp-sdk-core REQUIRED)
find_library(AWS_CRT_LIBRARY aws-crt-cpp REQUIRED)
find_library(AWS_S3_LIBRARY aws-cpp-sdk-s3 REQUIRED)
find_library(THRIFT_LIBRARY thrift REQUIRED)
find_library(GSSAPI_LIBRARY gssapi_krb5 REQUIRED)
find_library(KAFKA_LIBRARY rdkafka REQUIRED)
find_library(MARIADB_LIBRARY mariadb PATH_SUFFIXES mariadb REQUIRED)
find_library(PQ_LIBRARY pq REQUIRED)
find_library(ORC_LIBRARY orc REQUIRED)
find_library(EDIT_LIBRARY edit REQUIRED)
find_library(DUCKDB_LIBRARY duckdb REQUIRED)
find_path(DUCKDB_INCLUDE_DIR duckdb.hpp REQUIRED)

# Every .cc file under the given folders. They are compiled five at a time, since most of a
# file's cost is Arrow's headers; so file-local names must be unique within a folder.
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_RELOCATABLE ON) # A clone in another folder can then use the compile cache.
function(cowl_sources variable)
  set(all)
  foreach(folder IN LISTS ARGN)
    file(GLOB files CONFIGURE_DEPENDS ${folder}/*.cc)
    get_filename_component(name ${folder} NAME)
    set(count 0)
    foreach(file IN LISTS files)
      math(EXPR group "${count} / 5")
      math(EXPR count "${count} + 1")
      set_source_files_properties(${file} PROPERTIES UNITY_GROUP ${name}_${group})
    endforeach()
    list(APPEND all ${files})
  endforeach()
  set(${variable} ${all} PARENT_SCOPE)
endfunction()

# The table library. It links neither DuckDB nor any source client.
cowl_sources(table_sources src/base src/storage src/format src/table src/read
  src/metadata src/write src/publish/iceberg src/publish/hive src/services src/api)
add_library(cowl_table STATIC ${table_sources})
target_include_directories(cowl_table PUBLIC include PRIVATE src)
target_link_libraries(cowl_table
  PUBLIC Arrow::arrow_shared ArrowCompute::arrow_compute_shared Parquet::parquet_shared
         absl::strings absl::str_format absl::time absl::flat_hash_map absl::flat_hash_set
         nlohmann_json::nlohmann_json ZLIB::ZLIB
  PRIVATE CURL::libcurl OpenSSL::Crypto pugixml::pugixml ${AWS_S3_LIBRARY} ${AWS_CORE_LIBRARY} ${AWS_CRT_LIBRARY}
          ${THRIFT_LIBRARY} ${GSSAPI_LIBRARY})
target_precompile_headers(cowl_table PRIVATE
  <arrow/api.h> <arrow/compute/api.h> <arrow/io/api.h> <nlohmann/json.hpp> <filesystem>
  <absl/container/flat_hash_map.h> <absl/strings/str_cat.h> <absl/strings/str_split.h>)

# Streams and their sources.
cowl_sources(stream_sources src/stream src/cdc src/cdc/mysql src/cdc/postgres
  src/connectors src/connectors/kafka src/connectors/hudi src/connectors/jdbc)
add_library(cowl_stream STATIC ${stream_sources})
target_include_directories(cowl_stream PRIVATE src)
target_link_libraries(cowl_stream
  PUBLIC cowl_table PRIVATE ${KAFKA_LIBRARY} ${MARIADB_LIBRARY} ${PQ_LIBRARY} CURL::libcurl
  simdjson::simdjson)
target_precompile_headers(cowl_stream REUSE_FROM cowl_table)

# SQL, catalogs, input files, the mirror and the streamer, on DuckDB.
cowl_sources(sql_sources src/catalog src/sql/dialect src/sql/engine src/sql/functions src/sql/incremental
  src/connectors/files src/connectors/datagen src/sql/statements src/mirror src/mirror/diff src/streamer)
add_library(cowl_sql STATIC ${sql_sources})
target_include_directories(cowl_sql PRIVATE src)
target_include_directories(cowl_sql SYSTEM PRIVATE ${DUCKDB_INCLUDE_DIR})
# DuckDB's headers change their classes' layout with this, and the library is a release build.
target_compile_definitions(cowl_sql PRIVATE NDEBUG)
target_link_libraries(cowl_sql PUBLIC cowl_stream
  PRIVATE ${DUCKDB_LIBRARY} ${ORC_LIBRARY} simdjson::simdjson yaml-cpp::yaml-cpp ICU::uc ICU::i18n OpenSSL::Crypto)
target_precompile_headers(cowl_sql PRIVATE <arrow/api.h> <arrow/compute/api.h> <duckdb.hpp>)

cowl_sources(cli_sources src/cli)
# The HTTP server's header takes as long as all the rest.
set_source_files_properties(src/cli/status_server.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
add_executable(cowl ${cli_sources})
target_include_directories(cowl PRIVATE src)
include(cmake/dependencies.cmake)
target_compile_definitions(cowl PRIVATE COWL_VERSION="${PROJECT_VERSION}"
  COWL_DEPENDENCIES="${COWL_DEPENDENCIES}")
target_link_libraries(cowl PRIVATE cowl_sql CLI11::CLI11 ${EDIT_LIBRARY})
# The loader searches libraries in order. Half of all the symbols that it looks up are these two's,
# and few are in the parts of Abseil that Cowl does not call.
target_link_options(cowl PRIVATE LINKER:--no-as-needed,${DUCKDB_LIBRARY},-lstdc++,--as-needed)
target_compile_options(cowl PRIVATE -O1) # Nothing here is hot, and CLI11 is slow to optimise.
set_target_properties(cowl_table cowl_stream cowl_sql cowl PROPERTIES UNITY_BUILD_MODE GROUP)

# All three libraries in one, as it is installed.
add_library(cowl_shared SHARED EXCLUDE_FROM_ALL
  $<TARGET_OBJECTS:cowl_table> $<TARGET_OBJECTS:cowl_stream> $<TARGET_OBJECTS:cowl_sql>)
target_include_directories(cowl_shared INTERFACE include)
target_link_libraries(cowl_shared PUBLIC Arrow::arrow_shared PRIVATE cowl_sql)
set_target_properties(cowl_shared PROPERTIES OUTPUT_NAME cowl LINKER_LANGUAGE CXX
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib)

if(PROJECT_IS_TOP_LEVEL)
  add_subdirectory(python)
  add_executable(cowl_example EXCLUDE_FROM_ALL examples/cpp/first_table.cc)
  target_link_libraries(cowl_example PRIVATE cowl_shared)
endif()

if(COWL_BUILD_TESTS)
  add_subdirectory(tests)
endif()
