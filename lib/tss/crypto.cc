#include "lib/tss/crypto.h"

#include "drivers/module.h"
#include "lib/base/status.h"

namespace spraynic::tss {

absl::StatusOr<const Crypto*> LoadCrypto() {
  ASSIGN_OR_RETURN(auto* const load, LoadModuleEntry<decltype(LoadCrypto)>("tss"));
  return load();
}

}  // namespace spraynic::tss
