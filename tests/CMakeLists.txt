find_package(GTest REQUIRED)

cowl_sources(unit_sources ${CMAKE_CURRENT_SOURCE_DIR}/unit)
add_executable(cowl_tests ${unit_sources} fuzz/targets.cc fuzz/database_targets.cc)
target_include_directories(cowl_tests PRIVATE . ../src)
target_compile_options(cowl_tests PRIVATE -O0)
target_link_libraries(cowl_tests PRIVATE cowl_sql GTest::gmock_main)
# The linker keeps the first copy of an inline function, which must not be a test's unoptimised one.
target_link_options(cowl_tests PRIVATE LINKER:--whole-archive $<TARGET_FILE:cowl_table>
  $<TARGET_FILE:cowl_stream> $<TARGET_FILE:cowl_sql> LINKER:--no-whole-archive)
set_target_properties(cowl_tests PROPERTIES UNITY_BUILD_MODE GROUP)

if(COWL_FUZZ)
  # Only the parsers, which spares the rest a second instrumented build.
  cowl_sources(parser_sources ../src/base ../src/storage ../src/format ../src/sql/dialect)
  set(more_parser_sources
    cdc/log_position cdc/value_column cdc/postgres/columns cdc/postgres/pgoutput
    cdc/mysql/alteration_effects cdc/mysql/charsets cdc/mysql/columns cdc/mysql/events
    cdc/mysql/gtid_set cdc/mysql/mariadb_values cdc/mysql/packed_json cdc/mysql/packed_values
    cdc/mysql/statement cdc/mysql/table_definition connectors/files/csv_layout
    connectors/kafka/avro_columns connectors/kafka/avro_messages connectors/kafka/csv_messages
    connectors/kafka/encoding connectors/kafka/json_columns connectors/kafka/json_messages
    connectors/kafka/message_format connectors/kafka/placeholders table/date_pattern
    table/instant_time table/java_text table/option_table table/options table/time_zone
    table/variables write/conversion write/table_types)
  list(TRANSFORM more_parser_sources REPLACE ".+" "../src/\\0.cc")
  add_executable(cowl_fuzz fuzz/main.cc fuzz/targets.cc fuzz/database_targets.cc ${parser_sources}
    ${more_parser_sources})
  target_link_libraries(cowl_fuzz PRIVATE $<TARGET_PROPERTY:cowl_table,LINK_LIBRARIES>
    simdjson::simdjson)
  target_link_options(cowl_fuzz PRIVATE -fsanitize=fuzzer)
  set_target_properties(cowl_fuzz PROPERTIES UNITY_BUILD_MODE GROUP)
else()
  add_library(cowl_fuzz OBJECT EXCLUDE_FROM_ALL fuzz/main.cc) # So that it is linted.
endif()
target_include_directories(cowl_fuzz PRIVATE . ../include ../src)
