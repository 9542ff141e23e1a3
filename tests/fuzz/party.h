// A program and its NIC, with one QP or message endpoint, that does what a script says.
#pragma once

#include <array>
#include <map>
#include <memory>

#include "lib/endpoint/message_endpoint.h"
#include "tests/fuzz/arena.h"
#include "tests/fuzz/script.h"
#include "tests/nic/cluster.h"
#include "tests/support/scripted_driver.h"

namespace spraynic::testing {

struct Setup {
  enum Kind : uint8_t { kMrc, kUet, kRc, kUc, kUd, kXrc, kEndpoint, kDatagramEndpoint, kKinds };

  explicit Setup(Step step);

  bool has_endpoints() const { return kind >= kEndpoint; }

  Kind kind;
  NicConfig nic;
  ConnectOptions qp;
  endpoint::EndpointConfig endpoint;
};

class Party final : endpoint::Observer {
 public:
  // What a request may name. Peers may write only the first three.
  enum Region : uint8_t { kOpen, kRevocable, kWindow, kReadOnly, kForeign, kLocal, kRegions };

  Party(const Setup& setup, int number);

  static void Connect(Party& a, Party& b);
  // Destroys its QP or endpoint.
  void Disconnect();

  void PostRequest(Step& step, const Party& peer);
  void PostReceive(Step& step);
  // Takes away a key or a receive, or changes the state of the QP or of the ports.
  void Disturb(Step& step);
  // Until the NIC has nothing more to do at this time.
  void Poll(Nanos now);

  bool has_unfinished_requests() const;
  // Keys, and addresses at the edges of what they cover.
  std::vector<uint64_t> Landmarks() const;
  ScriptedDriver& driver() { return driver_; }
  Nic& nic() { return host_.nic; }
  Arena& arena() { return arena_; }

 private:
  struct Registration {
    Arena::Range range;
    uint32_t key = 0;
  };
  struct Work {
    Arena::Range granted;
    bool is_request;
  };
  struct Request {
    uint8_t operation;
    uint8_t flags;
    uint32_t size;
    uint32_t key;
    uint64_t address;
  };

  void Register(Region region, Arena::Range range, uint32_t access, Domain domain = 0);
  void BindWindow();
  void Withdraw(Region region);
  void PostVerb(const Request& request, Step& step, const Party& peer);
  void PostOperation(const Request& request, Step& step, const Party& peer);
  std::array<ibv_sge, 2> Pieces(Arena::Range range, Region region) const;
  Work* Begin(Arena::Range granted, bool is_request);
  void Finish(const void* work);
  void TakeCompletions();

  bool HasRoom() const override { return has_room_; }
  void OnEnded(const endpoint::Label& label, uet::ReturnCode code) override;
  void OnReceived(const endpoint::Receipt& receipt) override;
  void OnAccessed(const uet::Request&, const endpoint::Header&) override {}

  const Setup& setup_;
  PortMask live_ports_ = FirstPorts(2);
  Arena arena_;
  ScriptedDriver driver_;
  Host host_;
  std::array<Registration, kRegions> regions_;
  End end_;
  ReceiveQueue* shared_receives_ = nullptr;
  std::unique_ptr<endpoint::MessageEndpoint> endpoint_;
  std::map<const void*, std::unique_ptr<Work>> work_;
  const Work* last_receive_ = nullptr;
  bool has_room_ = true;
};

}  // namespace spraynic::testing
