#pragma once

#include "sql/incremental/kept_query.h"

namespace cowl::incremental {

/// Makes a new source of the stream that has that number.
using OpenInput = std::function<Result<std::unique_ptr<DeclaredSource>>(size_t)>;

/// Reads all of a query's streams, in turns, on one job's thread. With `is_batch`, they end with
/// what they hold, and no row is late.
std::shared_ptr<Source> MakeQuerySource(std::shared_ptr<KeptQuery> query, OpenInput open,
                                        bool is_batch);

/// What the job's status and options go by.
SourceTraits TraitsOfInputs(const KeptQuery& query);

}  // namespace cowl::incremental
