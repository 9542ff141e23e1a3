#pragma once

namespace spraynic::sim {

// report.html with its style and scripts inside. `@data` marks the place for the data.
extern const char kPage[];

}  // namespace spraynic::sim
