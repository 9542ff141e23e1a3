// Address information, and the synchronous endpoints made from it.
#include <netdb.h>
#include <rdma/rdma_verbs.h>

#include <cstdlib>
#include <cstring>
#include <memory>

#include "lib/rdmacm/calls.h"

namespace spraynic::rdmacm {
namespace {

constexpr int kResolveTimeoutMs = 2000;

// From malloc, since some programs free and replace the members of an rdma_addrinfo.
bool CopyAddress(const sockaddr* address, socklen_t size, sockaddr*& copy, socklen_t& copy_size) {
  if (address == nullptr || size == 0 || copy != nullptr) return true;
  copy = static_cast<sockaddr*>(std::malloc(size));
  if (copy == nullptr) return false;
  std::memcpy(copy, address, copy_size = size);
  return true;
}

// Gives what getaddrinfo does.
int LookUp(const char* node, const char* service, rdma_addrinfo& info) {
  if (info.ai_qp_type == 0) info.ai_qp_type = UsualQpType(info.ai_port_space);
  const bool datagram = info.ai_qp_type == IBV_QPT_UD;
  if (info.ai_port_space == 0) info.ai_port_space = datagram ? RDMA_PS_UDP : RDMA_PS_TCP;
  const bool passive = (info.ai_flags & RAI_PASSIVE) != 0;
  const bool any_family = info.ai_family == AF_IB && (info.ai_flags & RAI_FAMILY) == 0;
  const addrinfo hints{.ai_flags = (passive ? AI_PASSIVE : 0) |
                                   ((info.ai_flags & RAI_NUMERICHOST) != 0 ? AI_NUMERICHOST : 0),
                       .ai_family = any_family ? AF_UNSPEC : info.ai_family,
                       .ai_socktype = datagram ? SOCK_DGRAM : SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(node, service, &hints, &found)) return error;
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  info.ai_flags &= RAI_PASSIVE;
  info.ai_family = found->ai_family;
  return CopyAddress(found->ai_addr, found->ai_addrlen,
                     passive ? info.ai_src_addr : info.ai_dst_addr,
                     passive ? info.ai_src_len : info.ai_dst_len)
             ? 0
             : EAI_MEMORY;
}

int PrepareEndpoint(rdma_cm_id* id, const rdma_addrinfo& info, ibv_pd* pd,
                    ibv_qp_init_attr* request) {
  if (request != nullptr) request->qp_type = id->qp_type;
  if ((info.ai_flags & RAI_PASSIVE) != 0) {
    id->pd = pd;
    if (request != nullptr) Id::Of(id).qp_template = *request;
    return rdma_bind_addr(id, info.ai_src_addr);
  }
  if (rdma_resolve_addr(id, info.ai_src_addr, info.ai_dst_addr, kResolveTimeoutMs) != 0 ||
      rdma_resolve_route(id, kResolveTimeoutMs) != 0) {
    return -1;
  }
  return request == nullptr ? 0 : rdma_create_qp(id, pd, request);
}

// Hands `made` to the program, or destroys it if `error` is set.
int Yield(rdma_cm_id* made, int error, rdma_cm_id** out) {
  if (error == 0) {
    *out = made;
  } else {
    rdma_destroy_ep(made);
  }
  return Result(error);
}

}  // namespace

extern "C" {

int rdma_getaddrinfo(const char* node, const char* service, const rdma_addrinfo* hints,
                     rdma_addrinfo** res) {
  const bool named = node != nullptr || service != nullptr;
  if (res == nullptr || (!named && hints == nullptr)) return Result(EINVAL);
  const rdma_addrinfo given = hints != nullptr ? *hints : rdma_addrinfo{};
  std::unique_ptr<rdma_addrinfo, void (*)(rdma_addrinfo*)> info(
      static_cast<rdma_addrinfo*>(std::malloc(sizeof(rdma_addrinfo))), rdma_freeaddrinfo);
  if (info == nullptr) return Result(ENOMEM);
  *info = {given.ai_flags, given.ai_family, given.ai_qp_type, given.ai_port_space};
  if (named) {
    if (const int error = LookUp(node, service, *info)) return error;
  } else if (!CopyAddress(given.ai_dst_addr, given.ai_dst_len, info->ai_dst_addr,
                          info->ai_dst_len)) {
    return Result(ENOMEM);
  }
  if (!CopyAddress(given.ai_src_addr, given.ai_src_len, info->ai_src_addr, info->ai_src_len)) {
    return Result(ENOMEM);
  }
  *res = info.release();
  return 0;
}

void rdma_freeaddrinfo(rdma_addrinfo* res) {
  while (res != nullptr) {
    for (void* member :
         std::initializer_list<void*>{res->ai_src_addr, res->ai_dst_addr, res->ai_src_canonname,
                                      res->ai_dst_canonname, res->ai_route, res->ai_connect}) {
      std::free(member);
    }
    std::free(std::exchange(res, res->ai_next));
  }
}

int rdma_create_ep(rdma_cm_id** id, rdma_addrinfo* res, ibv_pd* pd,
                   ibv_qp_init_attr* qp_init_attr) {
  if (id == nullptr || res == nullptr) return Result(EINVAL);
  const ibv_qp_type usual = UsualQpType(res->ai_port_space);
  rdma_cm_id* made = nullptr;
  if (CreateId(nullptr, &made, nullptr, static_cast<rdma_port_space>(res->ai_port_space),
               res->ai_qp_type == 0 ? usual : static_cast<ibv_qp_type>(res->ai_qp_type)) != 0) {
    return -1;
  }
  return Yield(made, PrepareEndpoint(made, *res, pd, qp_init_attr) == 0 ? 0 : errno, id);
}

void rdma_destroy_ep(rdma_cm_id* id) {
  if (id == nullptr) return;
  if (id->qp != nullptr) rdma_destroy_qp(id);
  if (id->srq != nullptr) rdma_destroy_srq(id);
  rdma_destroy_id(id);
}

int rdma_get_request(rdma_cm_id* listen, rdma_cm_id** id) {
  const auto check = [&](const Id& self) {
    return id != nullptr && self.synchronous() && self.listening() ? 0 : EINVAL;
  };
  rdma_cm_event* request = nullptr;
  if (Call(listen, check) != 0 || rdma_get_cm_event(listen->channel, &request) != 0) return -1;
  rdma_cm_id* made = request->id;
  made->event = request;
  int error = -request->status;
  if (std::optional<ibv_qp_init_attr> wanted = Id::Of(listen).qp_template; wanted && error == 0) {
    if (rdma_create_qp(made, listen->pd, &*wanted) != 0) error = errno;
  }
  return Yield(made, error, id);
}

}  // extern "C"

}  // namespace spraynic::rdmacm
