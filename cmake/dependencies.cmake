# COWL_DEPENDENCIES: what `cowl --version` lists, from the records of the conda environment that
# Arrow came from. Other builds list nothing.
set(COWL_DEPENDENCIES "")
foreach(name aws-sdk-cpp cli11 cpp-httplib icu krb5 libboost-headers libabseil libarrow libcurl libduckdb libedit
    libparquet libpq librdkafka libthrift mariadb-connector-c nlohmann_json openssl orc pugixml simdjson
    xxhash yaml-cpp zlib)
  file(GLOB records ${Arrow_DIR}/../../../conda-meta/${name}-[0-9]*.json)
  foreach(record IN LISTS records)
    file(READ ${record} json)
    string(JSON version GET "${json}" version)
    string(JSON licence GET "${json}" license)
    string(APPEND COWL_DEPENDENCIES "\\n${name} ${version}, ${licence}")
  endforeach()
endforeach()
