// Each of these adds the flows of one kind of SPEC.
#pragma once

#include "absl/status/status.h"
#include "lib/workload/builder.h"

namespace spraynic::workload {

// In streams.cc.
absl::Status AddFlow(Builder& builder);
absl::Status AddPermutation(Builder& builder);
absl::Status AddIncast(Builder& builder);

// In collectives.cc.
absl::Status AddAllReduce(Builder& builder);
absl::Status AddReduceScatter(Builder& builder);
absl::Status AddAllGather(Builder& builder);
absl::Status AddAllToAll(Builder& builder);

// In matrix.cc. The first takes its path from the key `file`.
absl::Status AddMatrix(Builder& builder);
absl::Status AddMatrixFile(Builder& builder, const std::string& path);

}  // namespace spraynic::workload
