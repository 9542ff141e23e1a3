/* What spraynic's libmrc offers beyond the MRC API. */
#ifndef SPRAYNIC_MRC_EXTENSIONS_H_
#define SPRAYNIC_MRC_EXTENSIONS_H_

#include <mrc_ctl.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The same QP, for the calls of spraynic.h and for nothing else. */
struct ibv_qp* spraynic_mrc_verbs_qp(struct mrc_qp* qp);

/* Readable while mrc_get_async_event has an event to give. */
int spraynic_mrc_async_fd(struct mrc_context* context);

enum spraynic_profile_kind {
  SPRAYNIC_PROFILE_EV_FORMAT,
  SPRAYNIC_PROFILE_EV,
  SPRAYNIC_PROFILE_CC,
};

/* The numbers of the profiles that are not in INIT, in rising order. Writes at most `capacity`, and
 * sets `*count` to how many there are. 0, or -1 with errno set. */
int spraynic_mrc_list_profiles(struct mrc_context* context, enum spraynic_profile_kind kind,
                               uint64_t* ids, size_t capacity, size_t* count);

/* The start of an EV profile's vendor_cfg. */
struct spraynic_ev_profile_cfg {
  /* Added to each 16-bit field once for port 2, twice for port 3, and so on, for networks whose
   * uSIDs hold the plane. */
  uint16_t port_step;
};

#ifdef __cplusplus
}
#endif

#endif /* SPRAYNIC_MRC_EXTENSIONS_H_ */
