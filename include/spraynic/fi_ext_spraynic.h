/* What the libfabric provider `spraynic` offers beyond libfabric's API. */
#ifndef SPRAYNIC_FI_EXT_SPRAYNIC_H_
#define SPRAYNIC_FI_EXT_SPRAYNIC_H_

/* A flag of fi_mr_reg. It declares that a write to the region does no harm if it is carried out
 * again at any later time, so that endpoints which ask for no RMA ordering may reach it by RUDI. */
#define FI_SPRAYNIC_IDEMPOTENT_SAFE (1ULL << 60)

/* An auth_key is a JobID, with its most significant byte first. */
#define FI_SPRAYNIC_AUTH_KEY_SIZE 3

#endif /* SPRAYNIC_FI_EXT_SPRAYNIC_H_ */
