// The provider's entry point, and the calls on a fabric.
#include "lib/provider/fabric.h"

#include <rdma/providers/fi_prov.h>
#include <strings.h>

#include <span>

#include "absl/container/inlined_vector.h"
#include "lib/provider/completions.h"
#include "lib/provider/event_queue.h"
#include "lib/provider/info.h"
#include "lib/provider/offer.h"

namespace spraynic::provider {
namespace {

int OpenDomain(fid_fabric* fabric, fi_info* info, fid_domain** domain, void* context) {
  if (info == nullptr || !IsOffered(*info, fabric->api_version)) {
    return Refuse("fi_domain", FI_EINVAL, "that is not offered; pass what fi_getinfo gave");
  }
  return Guarded([&] {
    absl::StatusOr<ProcessDevice::Handle> device = ProcessDevice::Acquire();
    if (!device.ok()) return -verbs::Refuse("fi_domain", device.status());
    return FiDomain::Open(domain, context, FiFabric::Of(fabric), *info, *std::move(device));
  });
}

int TryWait(fid_fabric* /*fabric*/, fid_t* objects, int count) {
  absl::InlinedVector<const FiDomain*, 4> domains;
  for (fid_t object : std::span(objects, count)) {
    bool may_block = false;
    if (FiCompletionQueue* cq = FiCompletionQueue::As(object)) {
      may_block = cq->PrepareToBlock();
      domains.push_back(&cq->domain());
    } else if (FiCounter* counter = FiCounter::As(object)) {
      may_block = counter->PrepareToBlock();
      domains.push_back(&counter->domain());
    } else if (FiEventQueue* eq = FiEventQueue::As(object)) {
      may_block = eq->PrepareToBlock();
    } else {
      return -FI_EINVAL;
    }
    if (!may_block) return -FI_EAGAIN;
  }
  if (!domains.empty() && domains.front()->CatchEarly()) return -FI_EAGAIN;
  for (const FiDomain* domain : domains) domain->device().HandOver();
  return 0;
}

fi_ops_fabric fabric_operations = {
    .size = sizeof(fi_ops_fabric),
    .domain = OpenDomain,
    .passive_ep = kUnsupported,
    .eq_open =
        [](fid_fabric* fabric, fi_eq_attr* attributes, fid_eq** eq, void* context) {
          return FiEventQueue::Open(eq, context, FiFabric::Of(fabric), *attributes);
        },
    .wait_open = kUnsupported,
    .trywait = TryWait};

int OpenFabric(fi_fabric_attr* attributes, fid_fabric** fabric, void* context) {
  if (attributes->name != nullptr && strcasecmp(attributes->name, kFabricName) != 0) {
    return -FI_ENODATA;
  }
  return FiFabric::Open(fabric, context, attributes->api_version);
}

fi_provider description = {
    .version = FI_VERSION(1, 0),
    .fi_version = FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION),
    .name = kProviderName,
    .getinfo =
        [](uint32_t version, const char* node, const char* service, uint64_t flags,
           const fi_info* hints, fi_info** info) {
          return Guarded([&] { return GetInfo(version, node, service, flags, hints, info); });
        },
    .fabric = OpenFabric};

}  // namespace

FiFabric::FiFabric(uint32_t version) {
  ops = &fabric_operations;
  api_version = version;
}

}  // namespace spraynic::provider

extern "C" fi_provider* fi_prov_ini() { return &spraynic::provider::description; }
