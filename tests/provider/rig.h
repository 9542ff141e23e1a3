// Endpoints of one process, made through libfabric's public API.
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace spraynic::testing {

using Info = std::unique_ptr<fi_info, decltype(&fi_freeinfo)>;
using Name = std::array<char, FI_NAME_MAX>;
using Edit = std::function<void(fi_info& hints)>;

inline constexpr int kWaitMs = 30'000;

inline void Ok(ssize_t result) {
  if (result < 0) throw std::runtime_error(fi_strerror(-result));
}

// Null if nothing matches.
inline Info Find(const Edit& edit = nullptr, const char* service = nullptr) {
  setenv("FI_PROVIDER_PATH", std::filesystem::path(SPRAYNIC_PROVIDER).parent_path().c_str(), 1);
  setenv("FI_PROVIDER", "spraynic", 1);
  const Info hints(fi_allocinfo(), fi_freeinfo);
  hints->caps =
      FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_DIRECTED_RECV | FI_SOURCE | FI_RMA_EVENT;
  hints->ep_attr->type = FI_EP_RDM;
  hints->domain_attr->mr_mode = FI_MR_PROV_KEY;
  if (edit) edit(*hints);
  fi_info* found = nullptr;
  fi_getinfo(fi_version(), nullptr, service, service != nullptr ? FI_SOURCE : 0, hints.get(),
             &found);
  return {found, fi_freeinfo};
}

// One endpoint, with a fabric and a domain of its own.
struct Rig {
  explicit Rig(Info found = Find()) : info(std::move(found)) {
    Ok(info ? fi_fabric(info->fabric_attr, &fabric, nullptr) : -FI_ENODATA);
    Keep(fabric);
    Ok(fi_domain(fabric, info.get(), &domain, nullptr));
    Keep(domain);
  }
  Rig(const Rig&) = delete;
  Rig& operator=(const Rig&) = delete;
  ~Rig() {
    if (ep != nullptr) fi_close(&ep->fid);
    for (; !made.empty(); made.pop_back()) fi_close(made.back());
  }

  // `bind` may bind more, before it is enabled.
  void Open(uint64_t queue_flags = 0, fi_cq_format format = FI_CQ_FORMAT_TAGGED,
            const std::function<void()>& bind = nullptr) {
    fi_av_attr table{};
    Ok(fi_av_open(domain, &table, &av, nullptr));
    fi_cq_attr queue{.format = format, .wait_obj = wait};
    Ok(fi_cq_open(domain, &queue, &cq, nullptr));
    Keep(av);
    Keep(cq);
    Ok(fi_endpoint(domain, info.get(), &ep, nullptr));
    Ok(fi_ep_bind(ep, &av->fid, 0));
    Ok(fi_ep_bind(ep, &cq->fid, FI_TRANSMIT | FI_RECV | queue_flags));
    if (bind) bind();
    Ok(fi_enable(ep));
  }

  template <typename Fid>
  Fid* Keep(Fid* object) {
    made.push_back(&object->fid);
    return object;
  }

  Name name() const {
    Name bytes{};
    size_t size = bytes.size();
    Ok(fi_getname(&ep->fid, bytes.data(), &size));
    return bytes;
  }

  fi_addr_t Meet(const Rig& peer) const {
    fi_addr_t address = FI_ADDR_NOTAVAIL;
    Ok(fi_av_insert(av, peer.name().data(), 1, &address, 0, nullptr));
    return address;
  }

  fid_mr* Register(void* start, size_t size, uint64_t flags = 0) {
    fid_mr* region = nullptr;
    Ok(fi_mr_reg(domain, start, size, FI_REMOTE_READ | FI_REMOTE_WRITE, 0, 0, flags, &region,
                 nullptr));
    return Keep(region);
  }

  fid_cntr* NewCounter() {
    fi_cntr_attr attributes{.wait_obj = FI_WAIT_UNSPEC};
    fid_cntr* counter = nullptr;
    Ok(fi_cntr_open(domain, &attributes, &counter, nullptr));
    return Keep(counter);
  }

  // The next completion, whether or not it is an error.
  fi_cq_err_entry Next(fi_addr_t* source = nullptr) const {
    fi_cq_err_entry entry{};
    const ssize_t result = fi_cq_sreadfrom(cq, &entry, 1, source, nullptr, kWaitMs);
    Ok(result == -FI_EAVAIL ? fi_cq_readerr(cq, &entry, 0) : result);
    return entry;
  }

  Info info;
  fi_wait_obj wait = FI_WAIT_FD;  // Of the queue that Open makes.
  fid_fabric* fabric = nullptr;
  fid_domain* domain = nullptr;
  fid_av* av = nullptr;
  fid_cq* cq = nullptr;
  fid_ep* ep = nullptr;
  std::vector<fid_t> made;
};

}  // namespace spraynic::testing
