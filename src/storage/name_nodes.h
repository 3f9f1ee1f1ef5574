#pragma once

#include <string>
#include <vector>

#include "storage/hadoop_config.h"

namespace cowl {

/// The URLs at which the name nodes of a host or a name service may serve WebHDFS.
std::vector<std::string> FindNameNodes(const std::string& scheme, const std::string& authority,
                                       const HadoopConfig& config);

/// Who Hadoop's own client would say it is, without Kerberos.
std::string HadoopUser();

}  // namespace cowl
