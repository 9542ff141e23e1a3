/* Runs every RC operation over one connection, at sizes round the MTU, and checks every result.
 *
 *   operations serve ADDRESS PORT
 *   operations connect ADDRESS PORT [bad-key]
 *
 * With `bad-key` the client ends with a Write that the server must refuse. */
#include <endian.h>
#include <err.h>
#include <rdma/rdma_cma.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : errx(1, "line %d: %s", __LINE__, #condition))

enum { kRounds = 32, kRequestsPerRound = 5, kLongest = 40001, kReadsInFlight = 8 };
static const uint32_t kSizes[] = {0, 1, 2, 3, 4095, 4096, 4097, kLongest};
/* Its bytes all differ, so that a wrong byte order shows. */
static const uint64_t kStep = 0x0102030405060708;

static struct Memory {
  uint64_t word;
  uint64_t originals[kRounds][2];
  uint8_t sent[kRounds][kLongest];
  uint8_t written[kRounds][kLongest];
  uint8_t arrived[kRounds][kLongest]; /* By Send at the server, and by Read at the client. */
} memory;

struct Offer {
  uint64_t address;
  uint32_t rkey;
};

static struct rdma_cm_id* id;
static struct ibv_mr* region;

static uint32_t size_in(int round) { return kSizes[round % (sizeof kSizes / sizeof *kSizes)]; }

static bool is_as_sent(const uint8_t* bytes, int round) {
  return memcmp(bytes, memory.sent[round], size_in(round)) == 0;
}

static void open_endpoint(const char* address, const char* port, bool serving) {
  const struct rdma_addrinfo hints = {.ai_flags = serving ? RAI_PASSIVE : 0,
                                      .ai_port_space = RDMA_PS_TCP};
  struct rdma_addrinfo* found;
  CHECK(!rdma_getaddrinfo(address, port, &hints, &found));
  struct ibv_qp_init_attr qp = {.cap = {kRounds * kRequestsPerRound, 2 * kRounds, 1, 1, 0},
                                .sq_sig_all = 1};
  CHECK(!rdma_create_ep(&id, found, NULL, &qp));
  rdma_freeaddrinfo(found);
  if (serving) CHECK(!rdma_listen(id, 1) && !rdma_get_request(id, &id));

  uint8_t timeout = 16; /* 268 ms. Linux would wait for seconds after each loss. */
  CHECK(!rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &timeout, 1));
  region = ibv_reg_mr(id->pd, &memory, sizeof memory,
                      IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
                          IBV_ACCESS_REMOTE_ATOMIC);
  CHECK(region);
}

static struct ibv_wc await(struct ibv_cq* cq, enum ibv_wc_status status) {
  struct ibv_wc wc;
  while (ibv_poll_cq(cq, 1, &wc) == 0) usleep(100);
  if (wc.status != status) errx(1, "request %d: %s", (int)wc.wr_id, ibv_wc_status_str(wc.status));
  return wc;
}

static void await_message(int round, enum ibv_wc_opcode opcode, const uint8_t* bytes) {
  const struct ibv_wc wc = await(id->recv_cq, IBV_WC_SUCCESS);
  CHECK(wc.opcode == opcode && wc.byte_len == size_in(round));
  CHECK((wc.wc_flags & IBV_WC_WITH_IMM) && be32toh(wc.imm_data) == (uint32_t)round);
  CHECK(is_as_sent(bytes, round));
}

static void serve(struct rdma_conn_param terms) {
  const struct Offer offer = {(uintptr_t)&memory, region->rkey};
  terms.private_data = &offer;
  terms.private_data_len = sizeof offer;
  CHECK(!rdma_accept(id, &terms));
  CHECK(!ibv_modify_qp(id->qp, &(struct ibv_qp_attr){.min_rnr_timer = 20}, IBV_QP_MIN_RNR_TIMER));

  usleep(100000); /* The receives come late, so that the client meets RNR NAKs. */
  for (int i = 0; i < 2 * kRounds; ++i) {
    struct ibv_sge into = {(uintptr_t)memory.arrived[i / 2], kLongest, region->lkey};
    struct ibv_recv_wr receive = {.wr_id = i, .sg_list = &into, .num_sge = 1}, *refused;
    CHECK(!ibv_post_recv(id->qp, &receive, &refused));
  }
  for (int round = 0; round < kRounds; ++round) {
    await_message(round, IBV_WC_RECV_RDMA_WITH_IMM, memory.written[round]);
    await_message(round, IBV_WC_RECV, memory.arrived[round]);
  }
  struct rdma_cm_event* event;
  CHECK(!rdma_get_cm_event(id->channel, &event) && event->event == RDMA_CM_EVENT_DISCONNECTED);
  rdma_ack_cm_event(event);
  CHECK(memory.word == kStep * 2 * kRounds);
}

static void post(struct ibv_send_wr request, void* local, uint32_t size) {
  static uint64_t posted;
  struct ibv_sge piece = {(uintptr_t)local, size, region->lkey};
  struct ibv_send_wr* refused;
  request.wr_id = posted++;
  request.sg_list = &piece;
  request.num_sge = size != 0;
  CHECK(!ibv_post_send(id->qp, &request, &refused));
}

/* Each round moves the server's word on by two steps. */
static void post_round(int round, struct Offer server) {
  struct ibv_send_wr request = {
      .imm_data = htobe32(round),
      .wr.rdma = {server.address + offsetof(struct Memory, written[round]), server.rkey}};
  request.opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
  post(request, memory.sent[round], size_in(round));
  request.opcode = IBV_WR_SEND_WITH_IMM;
  post(request, memory.sent[round], size_in(round));
  request.opcode = IBV_WR_RDMA_READ;
  post(request, memory.arrived[round], size_in(round));

  request = (struct ibv_send_wr){.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
                                 .wr.atomic = {server.address, kStep, 0, server.rkey}};
  post(request, &memory.originals[round][0], sizeof memory.word);
  request.opcode = IBV_WR_ATOMIC_CMP_AND_SWP;
  request.wr.atomic.compare_add = (2 * round + 1) * kStep;
  request.wr.atomic.swap = (2 * round + 2) * kStep;
  post(request, &memory.originals[round][1], sizeof memory.word);
}

static void request_all(struct rdma_conn_param terms, bool end_with_bad_key) {
  CHECK(!rdma_connect(id, &terms));
  struct Offer server;
  memcpy(&server, id->event->param.conn.private_data, sizeof server);
  for (int round = 0; round < kRounds; ++round) post_round(round, server);
  for (int round = 0; round < kRounds; ++round) {
    for (int i = 0; i < kRequestsPerRound; ++i) await(id->send_cq, IBV_WC_SUCCESS);
    CHECK(is_as_sent(memory.arrived[round], round));
    CHECK(memory.originals[round][0] == kStep * 2 * round);
    CHECK(memory.originals[round][1] == kStep * (2 * round + 1));
  }
  if (end_with_bad_key) {
    post((struct ibv_send_wr){.opcode = IBV_WR_RDMA_WRITE,
                              .wr.rdma = {server.address, server.rkey ^ 1}},
         memory.sent, sizeof memory.word);
    await(id->send_cq, IBV_WC_REM_ACCESS_ERR);
  }
}

int main(int argc, char** argv) {
  if (argc < 4) errx(2, "usage: operations serve|connect ADDRESS PORT [bad-key]");
  uint32_t state = 1;
  for (size_t at = 0; at < (size_t)kRounds * kLongest; ++at) {
    state = state * 1664525 + 1013904223;
    memory.sent[at / kLongest][at % kLongest] = state >> 24;
  }
  const bool serving = strcmp(argv[1], "serve") == 0;
  open_endpoint(argv[2], argv[3], serving);
  const struct rdma_conn_param terms = {.responder_resources = kReadsInFlight,
                                        .initiator_depth = kReadsInFlight,
                                        .retry_count = 7,
                                        .rnr_retry_count = 7};
  if (serving) {
    serve(terms);
  } else {
    request_all(terms, argc > 4);
  }
  CHECK(!rdma_disconnect(id));
  puts("every result was right");
  return 0;
}
