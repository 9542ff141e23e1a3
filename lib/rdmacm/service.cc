#include "lib/rdmacm/service.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <chrono>
#include <thread>

#include "absl/strings/str_cat.h"
#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/base/service_thread.h"
#include "lib/rdmacm/id.h"

namespace spraynic::rdmacm {
namespace {

// How long an exiting process stays for its DREQs to be answered: enough for six tries.
constexpr std::chrono::milliseconds kLinger{100};
constexpr Nanos kTimeToListen = kSecond;
constexpr Nanos kLongestHold = 250 * kMillisecond, kHoldInterval = kMillisecond;

int Unavailable(const absl::Status& status) {
  LogError(absl::StrCat("the connection manager cannot start: ", status.message()));
  return ENODEV;
}

ibv_context* OpenOnlyDevice() {
  ibv_device** list = ibv_get_device_list(nullptr);
  if (list == nullptr) return nullptr;
  ibv_context* context = list[0] == nullptr ? nullptr : ibv_open_device(list[0]);
  ibv_free_device_list(list);
  return context;
}

}  // namespace

constinit std::atomic<Service*> Service::current_{nullptr};

Service::Lock::Lock(Service& service) : service_(service) { service_.mutex_.lock(); }

Service::Lock::~Lock() {
  service_.AlertThread();
  service_.mutex_.unlock();
}

Service& Service::Current() {
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, AfterForkInChild);
  Service* service = current_;
  if (service != nullptr) return *service;
  std::unique_ptr<Service> made(new Service);
  return current_.compare_exchange_strong(service, made.get()) ? *made.release() : *service;
}

int Service::RefuseInherited() {
  LogError("this CM ID or channel belongs to the parent process; make another after fork");
  return EIO;
}

void Service::AfterForkInChild() {
  Service* parents = current_.exchange(nullptr);
  if (parents != nullptr) parents->inherited_ = true;
}

int Service::OpenDevice() {
  if (network_) return 0;
  ibv_context* context = OpenOnlyDevice();
  if (context == nullptr) return ENODEV;
  std::unique_ptr<ibv_context, int (*)(ibv_context*)> owner(context, ibv_close_device);
  ibv_device_attr limits{};
  ibv_port_attr port{};
  ibv_pd* pd = ibv_alloc_pd(context);
  if (pd == nullptr || ibv_query_device(context, &limits) != 0 ||
      ibv_query_port(context, kPort, &port) != 0) {
    return ENODEV;
  }
  absl::StatusOr<std::unique_ptr<Network>> network = Network::Open(context);
  if (!network.ok()) return Unavailable(network.status());
  device_ = {.context = owner.release(),
             .pd = pd,
             .mtu = port.active_mtu,
             .responder_resources = static_cast<uint8_t>(limits.max_qp_rd_atom),
             .initiator_depth = static_cast<uint8_t>(limits.max_qp_init_rd_atom)};
  network_ = *std::move(network);
  psns_ = Random(MixBits(network_->guid()));
  return 0;
}

ibv_xrcd* Service::SharedXrcd() {
  ibv_xrcd_init_attr request{IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, -1, O_CREAT};
  if (device_.xrcd == nullptr) device_.xrcd = ibv_open_xrcd(device_.context, &request);
  return device_.xrcd;
}

int Service::StartAgent() {
  if (agent_) return 0;
  if (!qp_) {
    absl::StatusOr<std::unique_ptr<ManagementQp>> qp = ManagementQp::Open(device_.context->device);
    if (!qp.ok()) return Unavailable(qp.status());
    qp_ = *std::move(qp);
  }
  if (alert_fd_ < 0) alert_fd_ = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  if (alert_fd_ < 0) return errno;
  std::unique_ptr<cm::Agent> agent(new cm::Agent(*this, network_->guid()));
  ServiceThread("spraynic-cm", [this] { Serve(); }).detach();
  agent_ = std::move(agent);
  return 0;
}

void Service::Serve() {
  for (std::unique_lock lock(mutex_);; lock.lock()) {
    asleep_until_ = 0;
    qp_->Receive(
        [&](const IpAddress& source, Bytes mad) { agent_->Receive(source, mad, MonotonicNow()); });
    const Nanos now = MonotonicNow();
    agent_->Expire(now);
    ReleaseDisconnects(now);
    NoteChange();
    asleep_until_ = std::min(agent_->deadline(), held_.empty() ? kNever : now + kHoldInterval);
    const Nanos sleep = std::max<Nanos>(asleep_until_ - now, 0);
    lock.unlock();

    pollfd watched[] = {{alert_fd_, POLLIN}, {qp_->fd(), POLLIN}};
    const timespec timeout{sleep / kSecond, sleep % kSecond};
    ppoll(watched, std::size(watched), &timeout, nullptr);
    if (eventfd_t alerts = 0; watched[0].revents != 0) eventfd_read(alert_fd_, &alerts);
  }
}

void Service::AlertThread() {
  if (!agent_ || agent_->deadline() >= asleep_until_) return;
  asleep_until_ = 0;
  eventfd_write(alert_fd_, 1);
}

void Service::Forget(const Id& id, cm::ConnectionId connection) {
  std::erase(listeners_, &id);
  connections_.erase(connection);
}

// Programs such as rping destroy a channel while their event thread is on its way back to it. That
// thread then waits, as it would have had it come a moment sooner.
void Service::RetireChannel(Channel& channel) {
  if (channel.blocks()) last_retired_ = channel.shared_from_this();
  channels_.erase(&channel);
}

void Service::Send(const IpAddress& peer, const CmMessage& message) {
  qp_->Send(network_->AddressOf(peer), message.Serialize());
}

// Programs such as libfabric destroy a QP as soon as they hear of a disconnection, and lose its
// completions with it. Hardware has the same race, but here a peer's last message and its DREQ come
// microseconds apart, and often while the program is off the processor.
void Service::Report(cm::ConnectionId id, const cm::Event& event) {
  Id& owner = *connections_.at(id);
  if (event.type == RDMA_CM_EVENT_DISCONNECTED && event.status == 0 &&
      owner.HasUnpolledCompletions()) {
    held_.push_back({id, MonotonicNow() + kLongestHold});
    return;
  }
  owner.OnEvent(event);
}

void Service::ReleaseDisconnects(Nanos now) {
  std::erase_if(held_, [&](const HeldDisconnect& held) {
    const auto found = connections_.find(held.connection);
    if (found == connections_.end()) return true;
    if (now < held.until && found->second->HasUnpolledCompletions()) return false;
    found->second->OnEvent({RDMA_CM_EVENT_DISCONNECTED});
    return true;
  });
}

cm::Admission Service::Admit(cm::ConnectionId id, const IpAddress& peer, const CmMessage& request) {
  const std::optional<IpCmHeader> header = IpCmHeader::Read(request.private_data.data());
  if (!header) return cm::Admission::kNoListener;
  for (Id* listener : listeners_) {
    if (listener->binding().Serves(request.service_id, header->destination)) {
      return listener->Admit(id, peer, request, *header);
    }
  }
  return WithoutListener(request.service_id, header->destination);
}

// qperf binds a port, and perftest closes its listener. Each then tells its client to go ahead, and
// only then listens. Hardware is slow enough to set up for that to work, so here the client is kept
// waiting a little.
cm::Admission Service::WithoutListener(uint64_t service_id, const IpAddress& destination) {
  const Nanos now = MonotonicNow();
  const std::optional<Nanos> first =
      network_->ports().NoteEarlyRequest(service_id, destination, now);
  if (!first) return cm::Admission::kNoListener;
  return now - *first < kTimeToListen ? cm::Admission::kNotYet : cm::Admission::kClosed;
}

void Service::AtExit() {
  Service* service = current_;
  // A signal handler may have called exit on the thread that holds the lock.
  if (service == nullptr || !service->mutex_.try_lock_for(kLinger)) return;
  if (service->agent_) service->SayGoodbye();
  service->mutex_.unlock();
}

void Service::SayGoodbye() {
  listeners_.clear();
  while (!connections_.empty()) connections_.begin()->second->DropConnection();
  AlertThread();
  changed_.wait_for(mutex_, kLinger, [this] { return !agent_->Disconnecting(); });
  const cm::Agent::Counters& counters = agent_->counters();
  LogInfo(absl::StrCat("CM datagrams: ", counters.received, " received, ", counters.malformed,
                       " malformed, ", counters.unmatched, " unmatched; ", counters.timers_expired,
                       " timers expired"));
}

}  // namespace spraynic::rdmacm
