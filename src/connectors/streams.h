#pragma once

#include <arrow/type_fwd.h>

#include "stream/source.h"
#include "table/options.h"

namespace cowl {

constexpr std::array kKafkaScopes = {OptionSpec::kKafka, OptionSpec::kKafkaNoEffect};

/// By a canonical value of option::kWriteOperation.
Operation OperationNamed(const std::string& name);

/// Takes what canonical options say of the interval, the rate, the operation and the reject path.
void ApplyStreamOptions(const Properties& given, StreamOptions& options);

/// Takes those of the source's columns that are among `columns`, for a table that is made with them
/// if need be.
Result<std::shared_ptr<Sink>> SinkByName(StreamJob& job, const SourceTraits& source,
                                         arrow::FieldVector columns, const std::string& path,
                                         TableOptions options);
/// Starts a job with such a sink.
Status StartByName(StreamJob& job, std::unique_ptr<DeclaredSource> source,
                   arrow::FieldVector columns, const std::string& path, TableOptions options);

}  // namespace cowl
