// The calls that verbs.h makes through the context's tables, and not through exported symbols.
#pragma once

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>

namespace spraynic::verbs {

// `size` is that of the structure in the headers that the caller was built with.
int QueryDevice(ibv_context* context, const ibv_query_device_ex_input* input,
                ibv_device_attr_ex* out, size_t size);
int QueryPort(ibv_context* context, uint8_t port, ibv_port_attr* out, size_t size);

ibv_td* AllocateThreadDomain(ibv_context* context, ibv_td_init_attr* request);
int FreeThreadDomain(ibv_td* td);
ibv_pd* AllocateParentDomain(ibv_context* context, ibv_parent_domain_init_attr* request);
ibv_xrcd* OpenXrcd(ibv_context* context, ibv_xrcd_init_attr* request);
int CloseXrcd(ibv_xrcd* xrcd);

ibv_mw* AllocateWindow(ibv_pd* pd, ibv_mw_type type);
int BindWindow(ibv_qp* qp, ibv_mw* mw, ibv_mw_bind* bind);
int FreeWindow(ibv_mw* mw);
int AdviseMr(ibv_pd* pd, ibv_advise_mr_advice advice, uint32_t flags, ibv_sge* ranges,
             uint32_t count);

ibv_cq_ex* CreateCq(ibv_context* context, ibv_cq_init_attr_ex* request);
int PollCq(ibv_cq* cq, int capacity, ibv_wc* out);
int ArmCq(ibv_cq* cq, int solicited_only);

ibv_srq* CreateSrq(ibv_context* context, ibv_srq_init_attr_ex* given);
int GetSrqNumber(ibv_srq* srq, uint32_t* number);

ibv_qp* CreateQp(ibv_context* context, ibv_qp_init_attr_ex* request);
ibv_qp* OpenQp(ibv_context* context, ibv_qp_open_attr* request);

int PostSend(ibv_qp* qp, ibv_send_wr* requests, ibv_send_wr** refused);
int PostReceive(ibv_qp* qp, ibv_recv_wr* requests, ibv_recv_wr** refused);
int PostSharedReceive(ibv_srq* srq, ibv_recv_wr* requests, ibv_recv_wr** refused);

}  // namespace spraynic::verbs
