// What a kernel would do for one process's CM: the device, QP 1, and the thread that serves it.
#pragma once

#include <infiniband/verbs.h>

#include <atomic>
#include <cerrno>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "lib/base/uncancellable.h"
#include "lib/cm/agent.h"
#include "lib/rdmacm/event_channel.h"
#include "lib/rdmacm/management_qp.h"
#include "lib/rdmacm/network.h"

namespace spraynic::rdmacm {

// Never destroyed, since other threads may be inside it while the process exits. One lock guards it
// and all its IDs and channels.
class Service final : cm::Owner {
 public:
  struct Device {
    ibv_context* context = nullptr;
    ibv_pd* pd = nullptr;
    ibv_xrcd* xrcd = nullptr;
    ibv_mtu mtu{};
    uint8_t responder_resources = 0;
    uint8_t initiator_depth = 0;
  };

  // A forked child has a new one.
  static Service& Current();

  // True in a forked child, for the service of its parent.
  bool inherited() const { return inherited_; }

  // Runs `step` under the lock. It gives 0 or an errno value, and so does this.
  template <typename Step>
  int Run(Step step) {
    if (inherited_) return RefuseInherited();
    const Lock lock(*this);
    try {
      return step();
    } catch (const std::exception&) {
      return ENOMEM;
    }
  }

  // The rest is for use within Run. These two do their work once, and give 0 or an errno value.
  int OpenDevice();
  int StartAgent();

  const Device& device() const { return device_; }
  ibv_xrcd* SharedXrcd();
  const Network& network() const { return *network_; }
  cm::Agent& agent() const { return *agent_; }
  uint32_t NewPsn() { return psns_.Next() & kMask24; }

  void AddListener(Id& id) { listeners_.push_back(&id); }
  void AddConnection(cm::ConnectionId connection, Id& id) { connections_[connection] = &id; }
  void Forget(const Id& id, cm::ConnectionId connection);

  void AddChannel(const std::shared_ptr<Channel>& channel) { channels_[channel.get()] = channel; }
  void RetireChannel(Channel& channel);

  // Gives up the lock until an event is acknowledged, or the thread has done some work.
  void AwaitChange() { changed_.wait(mutex_); }
  void NoteChange() { changed_.notify_all(); }

 private:
  // A thread cannot be cancelled while it holds one.
  class Lock {
   public:
    explicit Lock(Service& service);
    Lock(const Lock&) = delete;
    Lock& operator=(const Lock&) = delete;
    ~Lock();

   private:
    Service& service_;
    Uncancellable uncancellable_;
  };

  // A DISCONNECTED event that waits for the program to poll the completions which came before it.
  struct HeldDisconnect {
    cm::ConnectionId connection;
    Nanos until;
  };

  Service() = default;

  static int RefuseInherited();
  static void AfterForkInChild();
  // Runs after the program's own exit handlers, and before the device is given up.
  [[gnu::destructor]] static void AtExit();
  void SayGoodbye();

  [[noreturn]] void Serve();
  void AlertThread();
  void ReleaseDisconnects(Nanos now);
  cm::Admission WithoutListener(uint64_t service_id, const IpAddress& destination);

  void Send(const IpAddress& peer, const CmMessage& message) override;
  void Report(cm::ConnectionId id, const cm::Event& event) override;
  cm::Admission Admit(cm::ConnectionId id, const IpAddress& peer,
                      const CmMessage& request) override;
  bool AloneOnHost() override { return network_->AloneOnHost(); }
  bool HasEnded(uint64_t guid) override { return network_->HasEnded(guid); }

  static std::atomic<Service*> current_;

  bool inherited_ = false;
  std::timed_mutex mutex_;
  std::condition_variable_any changed_;

  Device device_;
  std::unique_ptr<Network> network_;
  Random psns_{0};

  std::unique_ptr<ManagementQp> qp_;
  std::unique_ptr<cm::Agent> agent_;
  int alert_fd_ = -1;
  Nanos asleep_until_ = 0;  // 0 unless the thread is asleep.

  std::vector<Id*> listeners_;
  std::vector<HeldDisconnect> held_;
  absl::flat_hash_map<cm::ConnectionId, Id*> connections_;
  absl::flat_hash_map<Channel*, std::shared_ptr<Channel>> channels_;  // Those the program made.
  std::shared_ptr<Channel> last_retired_;
};

}  // namespace spraynic::rdmacm
