/* Sprays one megabyte between two MRC QPs of this process.
 *
 *   cc mrc_write.c $(pkg-config --cflags --libs spraynic-mrc) -o mrc_write
 *   ./mrc_write [EV_PROFILE]
 *
 * Two processes would do the same, after exchanging their GIDs, QP numbers and the target's address
 * and key. */
#include <arpa/inet.h>
#include <err.h>
#include <mrc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) ((condition) ? (void)0 : err(1, "%s", #condition))

enum { kSize = 1 << 20 };
static unsigned char source[kSize], target[kSize];

struct end {
  struct mrc_cq* cq;
  struct mrc_qp* qp;
  uint32_t qpn;
};

static struct end create_end(struct mrc_context* mrc, struct ibv_pd* pd, uint64_t ev_profile) {
  struct end end = {.cq = mrc_create_cq(mrc, 1, NULL, NULL, 0)};
  struct mrc_qp_init_attr request = {.send_cq = end.cq, .recv_cq = end.cq, .pd = pd};
  request.cap = (struct ibv_qp_cap){.max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1};
  end.qp = mrc_create_qp(mrc, &request);
  CHECK(end.qp && !mrc_get_qpn(end.qp, &end.qpn));

  struct ibv_qp_attr init = {.qp_state = IBV_QPS_INIT};
  struct mrc_qp_attr paths = {.profile.ev_profile_id = ev_profile}; /* 0 needs no controller. */
  CHECK(!mrc_modify_qp(end.qp, &init, IBV_QP_STATE, &paths, MRC_QP_EV_PROFILE_ID));
  return end;
}

static void connect_end(struct end end, union ibv_gid peer, uint32_t peer_qpn) {
  struct ibv_qp_attr rtr = {.qp_state = IBV_QPS_RTR,
                            .ah_attr = {.is_global = 1, .grh.dgid = peer},
                            .path_mtu = IBV_MTU_4096,
                            .dest_qp_num = peer_qpn};
  const int peer_mask = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
  CHECK(!mrc_modify_qp(end.qp, &rtr, IBV_QP_STATE | peer_mask, NULL, 0));
  struct ibv_qp_attr rts = {.qp_state = IBV_QPS_RTS};
  CHECK(!mrc_modify_qp(end.qp, &rts, IBV_QP_STATE | IBV_QP_SQ_PSN, NULL, 0));
}

static struct ibv_wc next_completion(struct end end) {
  struct ibv_wc wc;
  int count;
  while ((count = mrc_poll_cq(end.cq, 1, &wc)) == 0) continue;
  if (count < 0) err(1, "mrc_poll_cq");
  if (wc.status != IBV_WC_SUCCESS) errx(1, "the write failed: %s", ibv_wc_status_str(wc.status));
  return wc;
}

int main(int argc, char** argv) {
  const uint64_t ev_profile = argc > 1 ? strtoull(argv[1], NULL, 0) : 0;
  for (size_t i = 0; i < kSize; ++i) source[i] = i % 251;

  /* The device and the memory come from verbs. */
  struct ibv_device** list = ibv_get_device_list(NULL);
  struct ibv_context* verbs = list && *list ? ibv_open_device(*list) : NULL;
  struct ibv_pd* pd = verbs ? ibv_alloc_pd(verbs) : NULL;
  union ibv_gid gid;
  CHECK(pd && !ibv_query_gid(verbs, 1, 0, &gid));
  struct ibv_mr* from = ibv_reg_mr(pd, source, kSize, 0);
  struct ibv_mr* to =
      ibv_reg_mr(pd, target, kSize, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
  struct mrc_context* mrc = mrc_create_context(verbs, NULL);
  CHECK(from && to && mrc);

  const struct end sender = create_end(mrc, pd, ev_profile);
  const struct end receiver = create_end(mrc, pd, ev_profile);
  connect_end(sender, gid, receiver.qpn);
  connect_end(receiver, gid, sender.qpn);

  /* Packets land in any order, so it is the immediate that says when all are there. Its receive
   * must be posted first, because MRC does not wait for one. */
  struct ibv_recv_wr receive = {0}, *bad_receive;
  CHECK(!mrc_post_recv(receiver.qp, &receive, &bad_receive));
  struct ibv_sge data = {(uintptr_t)source, kSize, from->lkey};
  struct ibv_send_wr *bad_write, write = {.sg_list = &data,
                                          .num_sge = 1,
                                          .opcode = IBV_WR_RDMA_WRITE_WITH_IMM,
                                          .send_flags = IBV_SEND_SIGNALED,
                                          .imm_data = htonl(42),
                                          .wr.rdma = {(uintptr_t)target, to->rkey}};
  CHECK(!mrc_post_send(sender.qp, &write, &bad_write));
  next_completion(sender);
  const struct ibv_wc arrival = next_completion(receiver);
  if (memcmp(source, target, kSize) != 0) errx(1, "the data differs");
  printf("%u bytes arrived intact, with immediate %u\n", arrival.byte_len, ntohl(arrival.imm_data));

  CHECK(!mrc_destroy_context(mrc)); /* And its QPs and CQs. */
  CHECK(!ibv_dereg_mr(from) && !ibv_dereg_mr(to) && !ibv_dealloc_pd(pd));
  ibv_close_device(verbs);
  ibv_free_device_list(list);
  return 0;
}
