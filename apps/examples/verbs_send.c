/* Sends one message between two RC QPs of this process.
 *
 *   cc verbs_send.c $(pkg-config --cflags --libs spraynic-verbs) -o verbs_send
 *
 * Two processes would do the same, after exchanging their GIDs and QP numbers. */
#include <err.h>
#include <infiniband/verbs.h>
#include <stdint.h>
#include <stdio.h>

#define CHECK(condition) ((condition) ? (void)0 : err(1, "%s", #condition))

static struct ibv_qp* create_qp(struct ibv_pd* pd, struct ibv_cq* cq) {
  struct ibv_qp_init_attr request = {
      .send_cq = cq,
      .recv_cq = cq,
      .cap = {.max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1},
      .qp_type = IBV_QPT_RC,
      .sq_sig_all = 1,
  };
  struct ibv_qp* qp = ibv_create_qp(pd, &request);
  CHECK(qp);
  return qp;
}

static void connect_qp(struct ibv_qp* qp, union ibv_gid peer, uint32_t peer_qpn) {
  struct ibv_qp_attr attr = {.qp_state = IBV_QPS_INIT, .port_num = 1};
  CHECK(!ibv_modify_qp(qp, &attr,
                       IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));

  attr = (struct ibv_qp_attr){
      .qp_state = IBV_QPS_RTR,
      .ah_attr = {.is_global = 1, .grh = {.dgid = peer, .hop_limit = 64}, .port_num = 1},
      .path_mtu = IBV_MTU_1024,
      .dest_qp_num = peer_qpn,
      .min_rnr_timer = 12,
  };
  CHECK(!ibv_modify_qp(qp, &attr,
                       IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                           IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER));

  attr =
      (struct ibv_qp_attr){.qp_state = IBV_QPS_RTS, .timeout = 14, .retry_cnt = 7, .rnr_retry = 7};
  CHECK(!ibv_modify_qp(qp, &attr,
                       IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                           IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC));
}

static void await_completion(struct ibv_cq* cq) {
  struct ibv_wc wc;
  int count = 0;
  while (count == 0) count = ibv_poll_cq(cq, 1, &wc);
  CHECK(count == 1);
  if (wc.status != IBV_WC_SUCCESS) errx(1, "%s", ibv_wc_status_str(wc.status));
}

int main(void) {
  static struct {
    char sent[32], received[32];
  } memory = {.sent = "Hello over verbs"};

  struct ibv_device** devices = ibv_get_device_list(NULL);
  CHECK(devices && devices[0]);
  struct ibv_context* device = ibv_open_device(devices[0]);
  CHECK(device);
  ibv_free_device_list(devices);

  union ibv_gid gid;
  CHECK(!ibv_query_gid(device, 1, 0, &gid));
  struct ibv_pd* pd = ibv_alloc_pd(device);
  CHECK(pd);
  struct ibv_mr* mr = ibv_reg_mr(pd, &memory, sizeof memory, IBV_ACCESS_LOCAL_WRITE);
  struct ibv_cq* cq = ibv_create_cq(device, 2, NULL, NULL, 0);
  CHECK(mr && cq);
  struct ibv_qp* sender = create_qp(pd, cq);
  struct ibv_qp* receiver = create_qp(pd, cq);
  connect_qp(sender, gid, receiver->qp_num);
  connect_qp(receiver, gid, sender->qp_num);

  struct ibv_sge into = {(uintptr_t)memory.received, sizeof memory.received, mr->lkey};
  struct ibv_recv_wr receive = {.sg_list = &into, .num_sge = 1}, *bad_receive;
  CHECK(!ibv_post_recv(receiver, &receive, &bad_receive));
  struct ibv_sge from = {(uintptr_t)memory.sent, sizeof memory.sent, mr->lkey};
  struct ibv_send_wr send = {.sg_list = &from, .num_sge = 1, .opcode = IBV_WR_SEND}, *bad_send;
  CHECK(!ibv_post_send(sender, &send, &bad_send));
  await_completion(cq); /* One for each end. */
  await_completion(cq);
  printf("%s received: %s\n", ibv_get_device_name(device->device), memory.received);

  CHECK(!ibv_destroy_qp(sender) && !ibv_destroy_qp(receiver) && !ibv_destroy_cq(cq));
  CHECK(!ibv_dereg_mr(mr) && !ibv_dealloc_pd(pd) && !ibv_close_device(device));
  return 0;
}
