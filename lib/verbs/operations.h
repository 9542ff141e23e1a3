// The calls that verbs.h makes through the context's tables, and not through exported symbols.
#pragma once

#include <infiniband/verbs.h>

#include <cstddef>

namespace spraynic::verbs {

// `size` is that of the structure in the headers that the caller was built with.
int QueryDevice(ibv_context* context, const ibv_query_device_ex_input* input,
                ibv_device_attr_ex* out, size_t size);
int QueryPort(ibv_context* context, uint8_t port, ibv_port_attr* out, size_t size);

int PollCq(ibv_cq* cq, int capacity, ibv_wc* out);
int ArmCq(ibv_cq* cq, int solicited_only);

int PostSend(ibv_qp* qp, ibv_send_wr* requests, ibv_send_wr** refused);
int PostReceive(ibv_qp* qp, ibv_recv_wr* requests, ibv_recv_wr** refused);

}  // namespace spraynic::verbs
