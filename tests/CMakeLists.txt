find_package(GTest REQUIRED)

cowl_sources(unit_sources ${CMAKE_CURRENT_SOURCE_DIR}/unit)
add_executable(cowl_tests ${unit_sources} fuzz/targets.cc fuzz/database_targets.cc)
target_include_directories(cowl_tests PRIVATE . ../src)
target_compile_options(cowl_tests PRIVATE -O0)
target_link_libraries(cowl_tests PRIVATE cowl_sql GTest::gmock_main)
set_target_properties(cowl_tests PROPERTIES UNITY_BUILD_MODE GROUP)

if(COWL_FUZZ)
  # Only the parsers, which spares the rest a second instrumented build.
  cowl_sources(parser_sources ../src/base ../src/storage ../src/format ../src/sql/dialect)
  add_executable(cowl_fuzz fuzz/main.cc fuzz/targets.cc fuzz/database_targets.cc ${parser_sources}
    ../src/table/date_pattern.cc ../src/table/instant_time.cc ../src/connectors/files/csv_layout.cc
    ../src/connectors/kafka/avro_messages.cc ../src/connectors/kafka/csv_messages.cc ../src/connectors/kafka/json_columns.cc
    ../src/connectors/kafka/json_messages.cc ../src/connectors/kafka/message_format.cc ../src/write/conversion.cc
    ../src/table/java_text.cc ../src/table/variables.cc ../src/cdc/value_column.cc
    ../src/cdc/log_position.cc ../src/cdc/mysql/charsets.cc
    ../src/cdc/mysql/columns.cc ../src/cdc/mysql/events.cc ../src/cdc/mysql/gtid_set.cc
    ../src/cdc/mysql/packed_json.cc ../src/cdc/mysql/packed_values.cc
    ../src/cdc/mysql/statement.cc ../src/cdc/mysql/table_definition.cc
    ../src/cdc/postgres/columns.cc ../src/cdc/postgres/pgoutput.cc)
  target_link_libraries(cowl_fuzz PRIVATE $<TARGET_PROPERTY:cowl_table,LINK_LIBRARIES>
    simdjson::simdjson)
  target_link_options(cowl_fuzz PRIVATE -fsanitize=fuzzer)
  set_target_properties(cowl_fuzz PROPERTIES UNITY_BUILD_MODE GROUP)
else()
  add_library(cowl_fuzz OBJECT EXCLUDE_FROM_ALL fuzz/main.cc) # So that it is linted.
endif()
target_include_directories(cowl_fuzz PRIVATE . ../include ../src)
